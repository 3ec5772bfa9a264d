"""The shapes and fields that an op can take, found by trying out its samples."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tapelaws.formats.declared_limits import NO_LIMITS
from tapelaws.model.cases import Node
from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.draws import Option
from tapelaws.strategies.recipes import plainest
from tapelaws.strategies.scope import Scope

EXTENTS = (2, 3, 4, 5, 6, 7)
UNUSUAL_EXTENT = 37
USUAL_RANK = 3
MOST_OPERANDS = 3
"""Of an op that takes any number."""
TRIES = 24
TRIES_FOR_EACH_CHOICE = 100


class Placement(NamedTuple):
    operands: Sequence[Shape]
    fields: Fields
    result: Shape

    @property
    def shapes(self) -> list[Shape]:
        return [*self.operands, self.result]

    @property
    def is_full(self) -> bool:
        """An extent of 1 hides most faults: of a kernel, it leaves a dilation with nothing to do."""
        return all(n > 1 for shape in self.operands for n in shape) and all(n > 1 for n in self.result[2:])


class _EvenChoices(Builder):
    """Each option is as likely as any other, so that no pair of them is rare."""

    def __init__(self, scope: Scope, op: Op, extents: Sequence[int]) -> None:
        self._random, self._extents, self._op = random.Random(op.name), extents, op
        super().__init__(plainest(), scope=scope)
        self.limits = NO_LIMITS  # A situation beyond them is reported as that.

    def between(self, low: int, high: int) -> int:
        return self._random.randint(low, high)

    def pick(self, options: Sequence[Option]) -> Option:
        return self._random.choice([one for k, one in enumerate(options) if one not in options[:k]])

    def one_in(self, odds: int, shrinks_to: bool = False) -> bool:
        return self._random.random() < 0.5

    def extent(self, beside: Shape = ()) -> int:
        return self.pick(self._extents)

    def broadcast_partner(self, shape: Shape, spare_axes: int = 0) -> Shape:
        """Operands that broadcast have situations of their own."""
        return super().broadcast_partner(shape, spare_axes) if self._op.samples.own_axes is None else shape


@dataclass(frozen=True, eq=False)
class Placements:
    """They do not depend on a run's seed."""

    op: Op
    scope: Scope

    @cached_property
    def _allowed_ranks(self) -> list[int]:
        limits, ranks = self.scope.limits.of_op(self.op.name), self.op.samples.ranks
        return [rank for rank in ranks if limits.min_rank <= rank <= limits.max_rank] or list(ranks)

    @cached_property
    def ranks(self) -> list[int]:
        """Of the main operand. An op that takes only two ranks has a kernel for each."""
        nearest = min(self._allowed_ranks, key=lambda rank: abs(rank - USUAL_RANK))
        return self._allowed_ranks if len(self.op.samples.ranks) <= 2 else [nearest]

    @cached_property
    def low_and_high_rank(self) -> list[int]:
        """Matrices and batches of images often have kernels of their own."""
        return sorted({min(self._allowed_ranks, key=lambda rank: abs(rank - wanted)) for wanted in (2, 4)})

    @property
    def has_an_axis(self) -> bool:
        """Whether a field chooses the axis that it works along."""
        return "axis" in self.op.fields or self.op.samples.group == "sums"

    @cached_property
    def has_an_open_extent(self) -> bool:
        """One that the main operand does not settle, like the number of keys or of indices."""
        tried = self.around((2,) * max(self.ranks), [UNUSUAL_EXTENT])
        return any(n >= UNUSUAL_EXTENT for one in tried for shape in one.shapes for n in shape)

    @cached_property
    def pool(self) -> list[Placement]:
        return self.sampled(TRIES + TRIES_FOR_EACH_CHOICE * self.choices)

    @property
    def choices(self) -> int:
        """About how many things its samples choose."""
        return len(self.op.fields) + 2 * bool(self.op.samples.factors)

    def sampled(self, count: int) -> list[Placement]:
        """Small ones within the backend's limits."""
        choices = _EvenChoices(self.scope, self.op, EXTENTS)
        choices.limits = self.scope.limits.of_op(self.op.name)
        low = 1 if self.op.samples.factors else 2  # Its factors may be about extents.
        mains = [
            choices.within_limits(tuple(choices.between(low, max(EXTENTS)) for _ in range(rank)))
            for rank in (choices.pick(self.ranks) for _ in range(count))
        ]
        return [one for one in self._placed(choices, mains) if not self._broken_limits(one)]

    def _broken_limits(self, one: Placement) -> list[str]:
        node, limits = Node(self.op.name, (), one.fields), self.scope.limits
        return [] if limits is NO_LIMITS else [*limits.broken_by_node(node, one.operands, one.result)]

    @cached_property
    def usual(self) -> list[Placement]:
        """Of the highest rank, with every operand, and with no axis of 1 if that can be."""
        return best(self.pool, lambda one: (*self.fullness(one), len(one.operands[self.op.samples.main])))

    def fullness(self, placement: Placement) -> tuple[int, bool]:
        count = len(placement.operands)
        return (count if count <= max(self.op.arity + 1, MOST_OPERANDS) else 0), placement.is_full

    def along(
        self, axis: int, main: Shape, extents: Sequence[int] = EXTENTS, tries: int = TRIES
    ) -> Iterator[Placement]:
        """As `around`, and if the op has an axis to choose, it is this one."""

        def is_along(placement: Placement) -> bool:
            chosen = placement.fields.get("axes", placement.fields.get("axis", ()))
            return set(np.mod(chosen, len(main)).ravel()) == {axis}

        candidates = self.around(main, extents, TRIES * 2 ** len(main) if self.has_an_axis else tries)
        return islice(filter(is_along, candidates) if self.has_an_axis else candidates, tries)

    def around(
        self, main: Shape, extents: Sequence[int] = EXTENTS, tries: int = TRIES
    ) -> Iterator[Placement]:
        """With this main operand. An extent that it leaves open, such as a product's columns, is one of
        `extents`."""
        placed = self._placed(_EvenChoices(self.scope, self.op, extents), [main] * tries)
        return (one for one in placed if not any("fields." in key for key in self._broken_limits(one)))

    def on(self, operands: Sequence[Shape]) -> list[Placement]:
        """With these operands, which the op must take whatever its fields are."""
        return [one for other in self.usual[:TRIES] for one in self.valid(operands, other.fields)]

    def _placed(self, choices: Builder, mains: Iterable[Shape]) -> Iterator[Placement]:
        for main in map(self.op.samples.fitted, mains):
            if choices.suits(self.op, main):
                yield from self.valid(*choices.sample(self.op, main))

    def valid(self, operands: Sequence[Shape], fields: Fields) -> list[Placement]:
        with suppress(Refusal):  # If a user's op refuses its own samples, the random cases say so.
            return [Placement(operands, fields, self.op.shape(*operands, **fields))]
        return []


def best(placements: Iterable[Placement], score: Callable[[Placement], Any]) -> list[Placement]:
    """All that have the highest score."""
    scored = [(score(one), one) for one in placements]
    highest = max((points for points, _ in scored), default=None)
    return [one for points, one in scored if points == highest]
