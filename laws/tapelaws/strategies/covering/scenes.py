"""A situation, and the tape that is built for it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from math import prod
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.cases import Backward, Direction, TapeCase
from tapelaws.model.tensors import Array, Shape, Slot
from tapelaws.ops.record import Op
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.covering.placements import Placement
from tapelaws.strategies.covering.slopes import with_a_slope
from tapelaws.strategies.numbers import APART, Distribution, leaning
from tapelaws.strategies.recipes import NoCase, composite
from tapelaws.strategies.scope import Scope
from tapelaws.strategies.tape_samples import with_cotangents_as_factors

Size: TypeAlias = Literal["small", "large", "huge"]
LOSS_SCALE = 256


class Scene(Builder):
    """One op in one placement, with whatever stands around it."""

    def __init__(
        self, draw: st.DrawFn, scope: Scope, op: Op, placements: Sequence[Placement], numbers: Distribution
    ) -> None:
        super().__init__(draw, [numbers], scope=scope)
        limits = scope.limits.of_op(op.name)
        if not (allowed := [one for one in placements if all(map(limits.allow, one.shapes))]):
            raise NoCase
        self.op, self.placement = op, self.pick(allowed)
        self.fields = self.placement.fields

    def generator(self) -> np.random.Generator:
        """Operands are equal only where the situation says so."""
        return np.random.default_rng(self.between(0, 2**24 - 1))

    def in_its_domain(self, position: int, x: Array) -> Array:
        return self.op.samples.moved(position, x, self.scope.is_coarse(self.dtype))

    def in_their_domains(self, operands: Sequence[Array]) -> list[Array]:
        return [self.in_its_domain(position, x) for position, x in enumerate(operands)]

    def operand(self, position: int, shape: Shape | None = None) -> Array:
        shape = self.placement.operands[position] if shape is None else shape
        return self.in_its_domain(position, self.tensor(shape))

    def operands(self) -> list[Array]:
        return [self.operand(position) for position in range(len(self.placement.operands))]

    def leaf(self, value: Array) -> int:
        return self.add("leaf", value=value)

    def sources(self, values: Sequence[Array] | None = None, constant: Collection[int] = ()) -> list[int]:
        """A node for each operand."""
        listed = enumerate(self.operands() if values is None else values)
        return [self.add("constant" if position in constant else "leaf", value=x) for position, x in listed]

    def placed(self, args: Sequence[int] | None = None) -> int:
        """The op itself, by default on new leaves."""
        return self.add(self.op.name, *(self.sources() if args is None else args), **self.fields)

    def beside(self, k: int) -> int:
        """A new leaf of node k's shape and dtype."""
        return self.in_dtype(
            self.leaf(self.as_a_cotangent(k, self.tensor(self.shapes[k]))), self.node_dtypes[k]
        )

    def weighted(self, k: int) -> int:
        return self.add("mul", k, self.beside(k))

    def loss(self, *ends: int) -> int:
        """One output that all of them reach, each with a gradient of its own."""
        terms = [self.weighted(self.in_dtype(k, self.dtype)) for k in ends]
        if len({self.shapes[k] for k in terms}) > 1:
            terms = [self.total(k) for k in terms]
        total = terms.pop()
        for term in terms:
            total = self.add("add", total, term)
        return total

    def swept(self, output: int, cotangent: Array | None = None, passes: int = 1) -> TapeCase:
        steps = [
            Backward(
                output, self.like(output) if cotangent is None else cotangent.astype(self.node_dtypes[output])
            )
            for _ in range(passes)
        ]
        return with_cotangents_as_factors(self.case(*steps), self.scope)


class InForwardMode(Scene):
    def swept(self, output: int, cotangent: Array | None = None, passes: int = 1) -> TapeCase:
        return replace(self.case(), jvp=Direction(output, self.tangents()))

    def tangents(self) -> tuple[Slot, ...]:
        return tuple(self.like(k) if node.op == "leaf" else None for k, node in enumerate(self.nodes))


class ToSecondOrder(InForwardMode):
    def swept(self, output: int, cotangent: Array | None = None, passes: int = 1) -> TapeCase:
        """With a leaf for a factor, the op's cotangent has a derivative too. Some of it is zero."""
        factor = self.tensor(self.shapes[output])
        factor.flat[1::3] = 0
        output = self.add("mul", self.in_dtype(output, self.dtype), self.leaf(factor))
        return replace(self.case(), hvp=Direction(output, self.tangents(), self.like(output)))


def alone(scene: Scene) -> TapeCase:
    return scene.swept(scene.placed())


def without_cancelling(scene: Scene) -> TapeCase:
    """A few elements of a cotangent may be shared among very many, so it is scaled up as a loss would be."""
    scene.distribution = (leaning,)
    y = scene.placed()
    is_shared = prod(scene.shapes[y]) * LOSS_SCALE <= max(map(prod, scene.shapes))
    return scene.swept(y, np.asarray(scene.like(y) * (LOSS_SCALE if is_shared else 1)))


class Situation(NamedTuple):
    name: str
    placements: Callable[[], Sequence[Placement]]
    """Any of them serves. Some are costly to find, so that waits until they are wanted."""
    tape: Callable[[Scene], TapeCase] = alone
    needs: tuple[str, ...] = ()
    """Ops and features."""
    size: Size = "small"
    numbers: Distribution = APART
    needs_the_widest: bool = False
    """Whether the bounds of a narrower dtype would tell nothing."""

    def strategy(self, op: Op, scope: Scope, scene: type[Scene] = Scene) -> st.SearchStrategy[TapeCase]:
        placements = cache(lambda: with_a_slope(op, self.placements()))
        return composite(lambda draw: self.tape(scene(draw, scope, op, placements(), self.numbers)))()
