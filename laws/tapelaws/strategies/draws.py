"""Draws choices, shapes and tensors. Each first option is the plainest, for shrinking."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeVar

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.cases import Layout
from tapelaws.model.tensors import Array, Dtype, Shape
from tapelaws.strategies.numbers import DISTRIBUTIONS, Distribution
from tapelaws.strategies.recipes import NoCase, up_to
from tapelaws.strategies.scope import EVERYTHING, Scope

Option = TypeVar("Option")

RANKS = (0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6, 7, 8)
EXTENTS = (1, 2, 3, 1, 2, 3, 2, 3, 2, 3, 4, 4, 5, 5, 6, 7, 8, 9, 15, 17, 33, 0)
# From this rank on, extents and strides stay tiny, or the elements would be too many.
HIGH_RANK = 5


@dataclass(eq=False)
class Draws:
    draw: st.DrawFn
    distributions: Sequence[Distribution] = DISTRIBUTIONS
    max_elements: int = 192
    scope: Scope = EVERYTHING

    def __post_init__(self) -> None:
        self.corners, self.limits = self.scope.corners, self.scope.limits
        """The limits are the backend's, or those of the op that is being placed."""
        self.dtypes: Sequence[str] = self.scope.casts or self.scope.dtypes
        self.max_elements = min(self.max_elements, self.limits.max_elements)
        self.dtype, self.distribution = self.pick(self.scope.dtypes), self.pick(self.distributions)

    def between(self, low: int, high: int) -> int:
        return low if low == high else low + self.draw(up_to(high - low))

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.between(0, len(options) - 1)]

    def shuffled(self, options: Sequence[Option]) -> list[Option]:
        left = list(options)
        return [left.pop(self.between(0, len(left) - 1)) for _ in options]

    def one_in(self, odds: int, shrinks_to: bool = False) -> bool:
        return self.between(1, odds) == (1 if shrinks_to else odds)

    def generator(self) -> np.random.Generator:
        # Seeds repeat now and then, so that tensors can be equal and cancel.
        return np.random.default_rng(0 if self.one_in(8, shrinks_to=True) else self.between(0, 2**24 - 1))

    def has(self, feature: str) -> bool:
        return self.scope.has(feature)

    def tensor(self, shape: Shape, dtype: Dtype | None = None) -> Array:
        return self.pick(self.distribution)(self.generator(), prod(shape), dtype or self.dtype).reshape(shape)

    def extent(self, beside: Shape = ()) -> int:
        """An extent that keeps a tensor within `max_elements` when it joins the extents `beside` it."""
        room = max(1, self.max_elements // prod(max(n, 1) for n in beside))
        return min(self.pick(EXTENTS) or int(not self.limits.empty), room)

    def shape(self, ranks: Sequence[int] = RANKS) -> Shape:
        if not (allowed := [rank for rank in ranks if self.limits.min_rank <= rank <= self.limits.max_rank]):
            raise NoCase
        shape: Shape = ()
        for _ in range(rank := self.pick(allowed)):
            shape += (self.extent(shape) if rank < HIGH_RANK else self.pick((1, 2, 2)),)
        return shape

    def within_limits(self, shape: Shape) -> Shape:
        """The nearest shape that the limits allow. It gains or loses leading axes."""
        limits = self.limits
        shape = (2,) * (limits.min_rank - len(shape)) + shape[max(len(shape) - limits.max_rank, 0) :]
        extents = [extent or int(not limits.empty) for extent in shape]
        for axis, extent in enumerate(extents):
            if (elements := prod(extents)) > limits.max_elements:
                extents[axis] = max(extent * limits.max_elements // elements, 1)
        return tuple(extents)

    def layout(self, rank: int) -> Layout:
        order = tuple(self.shuffled(range(rank)))
        steps = (1, -1, 2, -3) if rank < HIGH_RANK else (1, -1)
        return Layout(order, tuple(self.pick(steps) for _ in range(rank)))
