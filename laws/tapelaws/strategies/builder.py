"""Draws a tape node by node, keeping every node valid."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from hypothesis import strategies as st

from tapelaws.model import shapes
from tapelaws.model.cases import Backward, Layout, Node, Step, Sweep, TapeCase
from tapelaws.model.declared_limits import NO_LIMITS
from tapelaws.model.ops import OPS, Op, Operands
from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import Shape, Slot
from tapelaws.strategies.draws import RANKS, Draws
from tapelaws.strategies.fields import Fields, fields_for
from tapelaws.strategies.numbers import CLIMATES, Climate
from tapelaws.strategies.recipes import NoCase, composite, up_to
from tapelaws.strategies.scope import EVERYTHING, Scope

COMPUTED = [op for op in OPS.values() if op.arity]
# Ops that join two nodes and keep their shape come more often, or most tapes would be chains of scalars.
_MOSTLY_JOINING = COMPUTED + [OPS[name] for name in ("add", "sub", "mul", "mul")] * 2
NEED_POSITIVE = ("sqrt", "log")
TRIES_WITHIN_LIMITS = 8
_LEAST_RANKS = {
    Operands.PRODUCT: 2,
    Operands.PRODUCT_TRANSPOSED: 2,
    Operands.ROWS: 1,
    Operands.ROWS_AND_AFFINE: 1,
    Operands.ALONG_AXIS: 1,
    Operands.JOINED: 1,
}


class Builder(Draws):
    def __init__(
        self,
        draw: st.DrawFn,
        climates: Sequence[Climate] = CLIMATES,
        max_cells: int = 192,
        scope: Scope = EVERYTHING,
    ) -> None:
        super().__init__(draw, climates, max_cells, scope)
        self.profile = self.pick(scope.profiles)
        self.ops = [op for op in _MOSTLY_JOINING if scope.has(op.name)]
        self.nodes: list[Node] = []
        self.shapes: list[Shape] = []

    def broadcast_partner(self, shape: Shape, spare_axes: int = 0) -> Shape:
        """A shape that broadcasts with `shape`: each may stretch the other, and lack its leading axes."""
        if not self.limits.broadcast or self.one_in(4, shrinks_to=True):
            return shape
        partner, joint = list(shape), list(shape)
        for axis, extent in enumerate(shape):
            if self.one_in(2):
                partner[axis] = self.extent(tuple(joint)) if extent == 1 else 1
                joint[axis] = max(extent, partner[axis])
        if len(shape) + spare_axes < self.limits.max_rank and self.one_in(4):
            return (self.extent(tuple(joint)), *partner)
        least = max(self.limits.min_rank - spare_axes, 0)
        return tuple(partner[self.between(0, max(len(shape) - least, 0)) :])

    def add(self, op: str, *args: int, layout: Layout | None = None, **fields: Any) -> int:
        node, operands, limits = (
            Node(op, args, fields, layout),
            [self.shapes[k] for k in args],
            self.scope.limits,
        )
        try:
            shape = OPS[op].shape(*operands, **fields)
        except Refusal:
            if limits is NO_LIMITS:
                raise
            raise NoCase from None  # An operand was cut down to the limits, and no longer fits.
        if limits is not NO_LIMITS and any(limits.broken_by_node(node, operands, shape)):
            raise NoCase
        self.shapes.append(shape)
        self.nodes.append(node)
        return len(self.nodes) - 1

    def source(self, shape: Shape, op: str | None = None) -> int:
        op = op or ("constant" if self.scope.has("constant") and self.one_in(7) else "leaf")
        layout = self.layout(len(shape)) if shape and self.scope.has("strided") and self.one_in(5) else None
        return self.add(op, value=self.tensor(shape), layout=layout)

    def first_operand(self, op: Op) -> int:
        """Most often the newest node that suits `op`, so that the tape hangs together."""
        candidates = [k for k in reversed(range(len(self.nodes))) if self.suits(op, self.shapes[k])]
        if not candidates or self.one_in(16):
            return self.source(self.first_shape(op))
        return self.pick(candidates) if self.one_in(3) else candidates[0]

    def reused(self, fits: Callable[[Shape], bool], reuse: int) -> int | None:
        """Any node that fits, the first operand included, in `reuse` cases out of 4."""
        candidates = [k for k in reversed(range(len(self.nodes))) if fits(self.shapes[k])]
        return self.pick(candidates) if candidates and self.between(0, 3) < reuse else None

    def first_shape(self, op: Op) -> Shape:
        shape = self.shape([rank for rank in RANKS if _takes_rank(op, rank)])
        return shape if self.suits(op, shape) else tuple(extent or 1 for extent in shape)

    def other_shapes(self, op: Op, first: Shape, fields: Fields) -> list[Shape]:
        if op.operands is Operands.ROWS_AND_AFFINE:
            return [first[-1:]] * 2
        if op.operands is Operands.JOINED:
            beside = shapes.with_extent(first, fields["axis"], 3)
            extents = [self.extent(beside) for _ in range(self.pick((1, 1, 2, 2, 0, 3)))]
            return [shapes.with_extent(first, fields["axis"], extent) for extent in extents]
        return [self.second_shape(op, first) for _ in range(op.arity - 1)]

    def second_shape(self, op: Op, first: Shape) -> Shape:
        if op.operands is Operands.BROADCAST:
            return self.broadcast_partner(first)
        batch = self.broadcast_partner(first[:-2], spare_axes=2)
        inner, outer = first[-1], self.extent((*shapes.broadcast(batch, first[:-2]), max(first[-2:])))
        return (*batch, inner, outer) if op.operands is Operands.PRODUCT else (*batch, outer, inner)

    def apply(self, op: Op, reuse: int = 3) -> int:
        """Add a node of `op`, on operands that are there already or are made for it."""
        size, self.limits = len(self.nodes), self.scope.limits.of_op(op.name)
        for _ in range(TRIES_WITHIN_LIMITS):
            with suppress(NoCase):
                return self._applied(op, reuse)
            del self.nodes[size:], self.shapes[size:]
        raise NoCase

    def _applied(self, op: Op, reuse: int) -> int:
        args = [self.first_operand(op)]
        if op.name in NEED_POSITIVE and not self.one_in(8):
            args = [self.not_negative(args[0])]
        first = self.shapes[args[0]]
        fields = fields_for(self, op.name, first)
        if op.arity == 2:
            second = self.reused(partial(self._fit, op, first), reuse)
            args.append(self.source(self.second_shape(op, first)) if second is None else second)
        else:
            for shape in self.other_shapes(op, first, fields):
                other = self.reused(partial(self._fit_beside, op, first, fields), reuse)
                args.append(self.source(shape) if other is None else other)
        if op.operands in (Operands.BROADCAST, Operands.JOINED) and self.one_in(2):
            args.reverse()
        return self.add(op.name, *args, **fields)

    def not_negative(self, k: int) -> int:
        """Node `k` without its signs, or an op on it that has none. A NaN would hide the rest of the tape."""
        node = self.nodes[k]
        if not node.args:
            self.nodes[k] = replace(node, fields={"value": np.asarray(abs(node.fields["value"]))})
            return k
        if not (makers := [name for name in ("mul", "mul", "exp", "relu") if self.scope.has(name)]):
            return k
        op = OPS[self.pick(makers)]
        return self.add(op.name, *[k] * op.arity)

    def suits(self, op: Op, first: Shape) -> bool:
        """Whether `first` can be the first operand. Rows of logits need a class, and a maximum needs a
        term."""
        if not (_takes_rank(op, len(first)) and self.limits.allow(first)):
            return False
        if op.name == "max":
            return any(first) or not first
        if op.operands in (Operands.LOGITS, Operands.ROWS, Operands.ROWS_AND_AFFINE) and first[-1] == 0:
            return self.scope.corners and (op.operands is not Operands.LOGITS or first[0] == 0)
        return True

    def _fit(self, op: Op, a: Shape, b: Shape) -> bool:
        try:
            joint = shapes.broadcast(a, b) if op.operands is Operands.BROADCAST else op.shape(a, b)
        except Refusal:
            return False
        return prod(max(n, 1) for n in joint) <= self.max_cells

    def _fit_beside(self, op: Op, first: Shape, fields: Fields, other: Shape) -> bool:
        if op.operands is Operands.ROWS_AND_AFFINE:
            return other == first[-1:]
        return self._fit(replace(op, shape=partial(op.shape, **fields)), first, other)

    def grow(self, most: int) -> None:
        """Add from 1 to `most` computed nodes."""
        self.apply(self.pick([op for op in COMPUTED if self.scope.has(op.name)]), reuse=1)
        one_more = _one_more(self, most)
        for _ in range(most - 1):
            if not self.draw(one_more):
                break

    def join(self) -> None:
        """Add up the nodes that nothing uses, as the terms of a loss are."""
        used = {arg for node in self.nodes for arg in node.args}
        ends = [k for k in range(len(self.nodes)) if k not in used]
        total = ends.pop()
        for end in ends:
            fits = self._fit(OPS["add"], self.shapes[total], self.shapes[end])
            total = self.add("add", total, end if fits else self.total(end))

    def total(self, k: int) -> int:
        """The sum of node k's cells, with no fewer axes than the limits ask."""
        with suppress(NoCase):
            if not self.scope.limits.of_op("add").min_rank:
                return self.add("sum", k)
        return self.add("sum", k, keepdims=True)

    def backward(self, output: int | None = None) -> Backward:
        if output is None:
            last = len(self.nodes) - 1
            output = last - (self.between(0, last) if self.one_in(3) else 0)
        return Backward(output, None if self.one_in(3, shrinks_to=True) else self.tensor(self.shapes[output]))

    def slots(self, odds: int) -> list[Slot]:
        return [self.tensor(shape) if self.one_in(odds) else None for shape in self.shapes]

    def sweep(self) -> Sweep:
        size = len(self.nodes)
        count = size - (self.between(0, size) if self.one_in(3) else 0)
        floor = self.between(0, count) if self.one_in(4) else 0
        slots = self.slots(odds=self.pick((6, 2)))
        if count and not self.one_in(6):
            slots[count - 1] = self.tensor(self.shapes[count - 1])
        return Sweep(tuple(slots), count, floor)

    def case(self, *steps: Step, dense_grads: bool = False) -> TapeCase:
        return TapeCase(tuple(self.nodes), steps, self.dtype, self.profile, dense_grads)


@composite
def _one_more(draw: st.DrawFn, builder: Builder, most: int) -> bool:
    """A strategy of its own, so that the shrinker can cut out a whole node with the choice to have it."""
    if draw(up_to(most // 2)) == 0:
        return False
    with suppress(NoCase):
        builder.apply(builder.pick(builder.ops))
    return True


def _takes_rank(op: Op, rank: int) -> bool:
    return rank == 2 if op.operands is Operands.LOGITS else rank >= _LEAST_RANKS.get(op.operands, 0)
