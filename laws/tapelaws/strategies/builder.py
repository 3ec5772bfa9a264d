"""Draws a tape node by node, keeping every node valid."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from math import inf, prod
from typing import Any

import numpy as np
from hypothesis import strategies as st

from tapelaws.formats.declared_limits import NO_LIMITS
from tapelaws.model import shapes
from tapelaws.model.cases import Backward, Layout, Node, Step, Sweep, TapeCase, dtype_of
from tapelaws.model.refusals import InvalidArgument, Refusal, Unavailable
from tapelaws.model.tensors import HALF_DTYPES, Array, Dtype, Shape, Slot
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, computed
from tapelaws.ops.tracing import with_definition
from tapelaws.strategies.draws import RANKS, Draws
from tapelaws.strategies.recipes import NoCase, composite, up_to

TRIES_WITHIN_LIMITS = 8


class Builder(Draws):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.profile = self.pick(self.scope.profiles)
        self.nodes: list[Node] = []
        self.shapes: list[Shape] = []
        self.node_dtypes: list[Dtype] = []

    @cached_property
    def ops(self) -> list[Op]:
        return [op for op in computed() if self.scope.has(op.name)]

    @cached_property
    def mostly_joining(self) -> list[Op]:
        """A few ops, so that they meet each other and themselves. Others join two nodes and keep their shape,
        or most tapes would be chains of scalars."""
        joining = [OPS[name] for name in ("add", "sub", "mul", "mul") if self.scope.has(name)]
        with_kernels = [op for op in self.ops if op.has_kernel] or self.ops
        # A tie shows only where many things meet, so `max` comes often.
        often = [OPS["max"]] if OPS["max"] in self.ops and self.one_in(2) else []
        return [*joining, *often, *(self.pick(ops) for ops in (*[with_kernels] * 4, *[self.ops] * 2))]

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
        if not args and self.dtype in HALF_DTYPES:  # NumPy may have widened it, on meeting a Python number.
            fields["value"] = np.asarray(fields["value"], self.dtype)
        node, limits = Node(op, args, fields, layout), self.scope.limits
        operands = [self.shapes[k] for k in args]
        try:
            shape = OPS[op].shape(*operands, **fields)
            with_definition(node, OPS[op], operands)  # For the errors in a user's derivative.
        except Refusal as error:
            if limits is not NO_LIMITS:
                raise NoCase from None  # An operand was cut down to the limits, and no longer fits.
            if OPS[op].is_built_in:
                raise
            drawn = ", ".join([*(str(list(x)) for x in operands), *(f"{k}={x}" for k, x in fields.items())])
            raise Unavailable(f"{op}({drawn}) fails, on a shape from its samples: {error}") from None
        if limits is not NO_LIMITS and any(limits.broken_by_node(node, operands, shape)):
            raise NoCase
        self.shapes.append(shape)
        self.nodes.append(node)
        self.node_dtypes.append(dtype_of(node, self.node_dtypes))
        return len(self.nodes) - 1

    def in_dtype(self, k: int, dtype: Dtype) -> int:
        return k if self.node_dtypes[k] == dtype else self.add("cast", k, dtype=dtype)

    def like(self, k: int) -> Array:
        """A tensor of node k's shape and dtype."""
        return self.as_a_cotangent(k, self.tensor(self.shapes[k], self.node_dtypes[k]))

    def as_a_cotangent(self, k: int, x: Array) -> Array:
        move = OPS[self.nodes[k].op].samples.in_16_bits if self.scope.is_coarse(self.node_dtypes[k]) else None
        return np.asarray(move(-1, x), x.dtype) if move else x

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

    def first_shape(self, op: Op) -> Shape:
        """Of the main operand."""
        shape = self.shape([rank for rank in RANKS if rank in op.samples.ranks])
        shape = op.samples.fitted(shape)
        return shape if self.suits(op, shape) else op.samples.fitted(tuple(extent or 1 for extent in shape))

    def sample(self, op: Op, main: Shape) -> tuple[list[Shape], dict[str, Any]]:
        """The operands' shapes, and the fields. A value that the backend does not list gives way."""
        others, drawn = op.samples.draw(self, main)
        fields = dict(drawn) if op.is_built_in else _checked(op, len(others) + 1, drawn)
        for name, allowed in self.scope.limits.of_op(op.name).fields.items():
            value = fields.get(name, op.defaults.get(name))
            if allowed.listed and not isinstance(value, tuple) and value not in allowed:
                fields[name] = self.pick(allowed.listed)
        return [*others[: op.samples.main], main, *others[op.samples.main :]], fields

    def apply(self, op: Op, reuse: int = 3) -> int:
        """Add a node of `op`, on operands that are there already or are made for it."""
        size, self.limits = len(self.nodes), self.scope.limits.of_op(op.name)
        for _ in range(TRIES_WITHIN_LIMITS):
            with suppress(NoCase):
                return self._applied(op, reuse)
            del self.nodes[size:], self.shapes[size:], self.node_dtypes[size:]
        raise NoCase

    def _applied(self, op: Op, reuse: int) -> int:
        main, args = self.first_operand(op), list[int]()
        operands, fields = self.sample(op, self.shapes[main])
        for position in range(len(operands)):
            is_main = position == op.samples.main
            known = main if is_main else self._reused(op, operands, fields, position, reuse)
            args.append(self.source(operands[position]) if known is None else known)
            operands[position] = self.shapes[args[-1]]
        if (op.samples.own_axes == 0 or op.most_operands == inf) and self.one_in(2):
            args.reverse()
        has_a_domain = op.samples.domain or (op.samples.in_16_bits and self.scope.is_coarse(self.dtype))
        if has_a_domain and not self.one_in(8):
            args = [self.in_domain(k, op, position) for position, k in enumerate(args)]
        return self.add(op.name, *(self.in_dtype(k, self.node_dtypes[main]) for k in args), **fields)

    def _reused(self, op: Op, operands: list[Shape], fields: Fields, position: int, reuse: int) -> int | None:
        """Any node that can stand at that position, the main operand included, in `reuse` cases out of 4."""
        if self.between(0, 3) >= reuse:
            return None

        @cache
        def fits(shape: Shape) -> bool:
            if not op.takes_any_that_fit:
                return shape == operands[position]
            return self._fit(op, [*operands[:position], shape, *operands[position + 1 :]], fields)

        candidates = [k for k in reversed(range(len(self.nodes))) if fits(self.shapes[k])]
        return self.pick(candidates) if candidates else None

    def in_domain(self, k: int, op: Op, position: int) -> int:
        """Node k with other elements, or an op on it, fit to be that operand. A NaN would hide the rest of
        the tape."""
        node = self.nodes[k]
        if not node.args:
            value = op.samples.moved(position, node.fields["value"], self.scope.is_coarse(self.dtype))
            value = value.astype(self.dtype) if self.dtype in HALF_DTYPES else value
            self.nodes[k] = (
                replace(node, fields={"value": value}) if value is not node.fields["value"] else node
            )
            return k
        makers = [name for name in ("mul", "mul", "exp", "relu") if self.scope.has(name)]
        if not (makers and op.samples.needs_no_sign(position)):
            return k
        maker = OPS[self.pick(makers)]
        return self.add(maker.name, *[k] * maker.arity)

    def suits(self, op: Op, main: Shape) -> bool:
        if (
            len(main) not in op.samples.ranks
            or op.samples.fitted(main) != main
            or not self.limits.allow(main)
        ):
            return False
        if 0 in main and not op.is_built_in:  # Its body may take the maximum of what it reduces.
            return op.samples.group != "sums" and op.samples.accepts(main, False)
        return 0 not in main or op.samples.accepts(main, self.corners)

    def _fit(self, op: Op, operands: list[Shape], fields: Fields) -> bool:
        try:
            joint = shapes.broadcast(*operands) if op.samples.own_axes == 0 else op.shape(*operands, **fields)
        except Refusal:
            return False
        return prod(max(n, 1) for n in joint) <= self.max_elements

    def grow(self, most: int) -> None:
        """Add from 1 to `most` computed nodes."""
        self.apply(self.pick(self.ops), reuse=1)
        one_more = _one_more(self, most)
        for _ in range(most - 1):
            if not self.draw(one_more):
                break

    def join(self) -> None:
        """Add up the nodes that nothing uses, as the terms of a loss are."""
        used = {arg for node in self.nodes for arg in node.args}
        ends = [k for k in range(len(self.nodes)) if k not in used]
        ends = [self.in_dtype(k, self.dtype) for k in ends]
        total = ends.pop()
        for end in ends:
            fits = self._fit(OPS["add"], [self.shapes[total], self.shapes[end]], {})
            total = self.add("add", total, end if fits else self.total(end))

    def total(self, k: int) -> int:
        """The sum of node k's elements, with no fewer axes than the limits ask."""
        with suppress(NoCase):
            if not self.scope.limits.of_op("add").min_rank:
                return self.add("sum", k)
        return self.add("sum", k, keepdims=True)

    def backward(self, output: int | None = None) -> Backward:
        if output is None:
            last = len(self.nodes) - 1
            output = last - (self.between(0, last) if self.one_in(3) else 0)
        return Backward(output, None if self.one_in(3, shrinks_to=True) else self.like(output))

    def slots(self, odds: int) -> list[Slot]:
        return [self.like(k) if self.one_in(odds) else None for k in range(len(self.nodes))]

    def sweep(self) -> Sweep:
        size = len(self.nodes)
        count = size - (self.between(0, size) if self.one_in(3) else 0)
        floor = self.between(0, count) if self.one_in(4) else 0
        slots = self.slots(odds=self.pick((6, 2)))
        if count and not self.one_in(6):
            slots[count - 1] = self.like(count - 1)
        return Sweep(tuple(slots), count, floor)

    def case(self, *steps: Step, dense_grads: bool = False) -> TapeCase:
        return TapeCase(tuple(self.nodes), steps, self.dtype, self.profile, dense_grads)


@composite
def _one_more(draw: st.DrawFn, builder: Builder, most: int) -> bool:
    """A strategy of its own, so that the shrinker can cut out a whole node with the choice to have it."""
    if draw(up_to(most // 2)) == 0:
        return False
    with suppress(NoCase):
        builder.apply(builder.pick(builder.mostly_joining))
    return True


def _checked(op: Op, operands: int, fields: Fields) -> dict[str, Any]:
    try:
        if not op.arity <= operands <= op.most_operands:
            raise InvalidArgument(f"they have {operands} operands, and it takes {op.operand_count}")
        return op.checked(fields)
    except Refusal as error:
        raise Unavailable(f"the samples of {op.name} do not fit it: {error}") from None
