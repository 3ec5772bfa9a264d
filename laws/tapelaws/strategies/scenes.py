"""The tapes of a certificate. Each scene puts an op where one kind of fault shows, within a backend's
scope."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from tapelaws.model import shapes
from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.model.ops import OPS, Op, Operands
from tapelaws.model.tensors import Array, Shape
from tapelaws.strategies import numbers
from tapelaws.strategies.builder import NEED_POSITIVE, Builder
from tapelaws.strategies.fields import fields_for
from tapelaws.strategies.numbers import Climate
from tapelaws.strategies.scope import Scope
from tapelaws.strategies.tapes import DEEP

WHOLE: Climate = (numbers.integers,)
ROUGH: Climate = (numbers.integers, *[numbers.rough] * 5)
SPREAD: Climate = (numbers.integers, numbers.rough, numbers.spread, numbers.spread, numbers.cancelling)
ZEROS: Climate = (numbers.grid,)
CROWDED: Climate = (numbers.crowded,)
HUDDLED: Climate = (numbers.huddled,)
REMOTE: Climate = (numbers.remote,)
CLOSE: Climate = (numbers.close,)
MASKED: Climate = (numbers.masked,)
TILE_EXTENTS = (33, 31, 32, 63, 65, 127, 129, 257)
LONG_EXTENTS = (1025, 1027, 2049, 2051, 4097, 4099)


def with_seeds_as_factors(case: TapeCase, scope: Scope) -> TapeCase:
    """For a backend that starts only from ones: the output times its seed. Ones alone would hide faults."""
    if scope.has("seed"):
        return case
    nodes, steps = list(case.nodes), []
    for step in case.steps:
        assert isinstance(step, Backward)
        if step.seed is None or not scope.has("mul"):
            steps.append(Backward(step.output))
            continue
        nodes.append(Node("constant" if scope.has("constant") else "leaf", fields={"value": step.seed}))
        nodes.append(Node("mul", (step.output, len(nodes) - 1)))
        steps.append(Backward(len(nodes) - 1))
    return replace(case, nodes=tuple(nodes), steps=tuple(steps))


def _seed(builder: Builder, output: int) -> Array:
    """Never zero and never huge, whatever the operands are."""
    shape = builder.shapes[output]
    style = numbers.integers if builder.climate in (WHOLE, ZEROS) else numbers.rough
    return style(builder.generator(), int(np.prod(shape)), builder.dtype).reshape(shape)


def _swept(builder: Builder, *outputs: int) -> TapeCase:
    case = builder.case(*(Backward(k, _seed(builder, k)) for k in outputs))
    return with_seeds_as_factors(case, builder.scope)


def _leaf(builder: Builder, op: Op, shape: Shape) -> int:
    k = builder.source(shape, "leaf")
    return builder.not_negative(k) if op.name in NEED_POSITIVE else k


def _filled_shape(builder: Builder, op: Op, extents: Sequence[int] = (2, 3, 4, 5, 7)) -> Shape:
    takes_matrices = op.operands is Operands.LOGITS or op.name.startswith("matmul")
    rank = 2 if takes_matrices else builder.pick((2, 1, 2, 3, 3, 4))
    return tuple(builder.pick(extents if rank < 3 else extents[:2]) for _ in range(rank))


def _on(builder: Builder, op: Op, first: int) -> int:
    """`op` on that node, and on new leaves."""
    fields = fields_for(builder, op.name, builder.shapes[first])
    others = [
        _leaf(builder, op, tuple(n or 2 for n in shape) if all(builder.shapes[first]) else shape)
        for shape in builder.other_shapes(op, builder.shapes[first], fields)
    ]
    return builder.add(op.name, first, *others, **fields)


@st.composite
def alone(draw: st.DrawFn, scope: Scope, name: str, climates: Sequence[Climate]) -> TapeCase:
    """Any shapes: 0-d, empty, of rank 8, broadcast, strided, or one operand twice."""
    builder = Builder(draw, climates, max_cells=96, scope=scope)
    return _swept(builder, builder.apply(OPS[name], reuse=1))


@st.composite
def filled(draw: st.DrawFn, scope: Scope, name: str, climate: Climate) -> TapeCase:
    """Leaves of several cells on every axis."""
    builder, op = Builder(draw, [climate], max_cells=400, scope=scope), OPS[name]
    return _swept(builder, _on(builder, op, _leaf(builder, op, _filled_shape(builder, op))))


@st.composite
def stretched(draw: st.DrawFn, scope: Scope, name: str) -> TapeCase:
    """One operand, on either side, lacks a leading axis, or has an extent of 1 on some axes."""
    builder, op = Builder(draw, [WHOLE, ROUGH], scope=scope), OPS[name]
    matrix = () if op.operands is Operands.BROADCAST else (builder.pick((2, 3)),) * 2
    whole = tuple(builder.pick((2, 3, 5)) for _ in range(builder.pick((2, 2, 3))))
    ones = builder.shuffled(range(len(whole)))[: builder.between(1, len(whole) - 1)]
    less = whole[1:] if builder.one_in(4) else tuple(1 if axis in ones else n for axis, n in enumerate(whole))
    operands = [_leaf(builder, op, shape) for shape in builder.shuffled([whole + matrix, less + matrix])]
    return _swept(builder, builder.add(name, *operands))


@st.composite
def with_fields(draw: st.DrawFn, scope: Scope, name: str, fields: Mapping[str, Any]) -> TapeCase:
    """On three axes of zeros and ties."""
    builder = Builder(draw, [ZEROS], scope=scope)
    return _swept(builder, builder.add(name, builder.source((2, 3, 4), "leaf"), **fields))


@st.composite
def many_parts(draw: st.DrawFn, scope: Scope) -> TapeCase:
    builder = Builder(draw, [ROUGH], scope=scope)
    parts = [builder.source((2, builder.between(1, 3)), "leaf") for _ in range(builder.pick((5, 9, 33)))]
    return _swept(builder, builder.add("concat", *parts, axis=builder.pick((1, -1))))


@st.composite
def wide(draw: st.DrawFn, scope: Scope, name: str) -> TapeCase:
    """Past a tile on every axis, where kernels switch to their fast paths, with every bit of each number in
    use."""
    builder, op = Builder(draw, [(numbers.rough,)], max_cells=10_000, scope=scope), OPS[name]
    rows, columns, more = (builder.pick((33, 48, 65)) for _ in range(3))
    first = _leaf(builder, op, (rows, columns))
    if not name.startswith("matmul"):
        return _swept(builder, _on(builder, op, first))
    second = _leaf(builder, op, (columns, more) if name == "matmul" else (more, columns))
    return _swept(builder, builder.add(name, first, second))


@st.composite
def peaked(draw: st.DrawFn, scope: Scope, name: str, extents: Sequence[int]) -> TapeCase:
    """Long rows, whose last cell is by far the greatest."""
    builder, op = Builder(draw, [ROUGH], scope=scope), OPS[name]
    x = builder.tensor((2, builder.pick(extents)))
    x[:, -1] = 1000
    first = builder.add("leaf", value=x)
    return _swept(builder, builder.add(name, first, axes=(1,)) if name == "max" else _on(builder, op, first))


@st.composite
def long(draw: st.DrawFn, scope: Scope, name: str, extents: Sequence[int]) -> TapeCase:
    """One axis ends just past a power of two. Its last step weighs as much as all the others."""
    builder, op = Builder(draw, [WHOLE, WHOLE, ROUGH], max_cells=4 * max(extents), scope=scope), OPS[name]
    shape, extent = _filled_shape(builder, op, (2, 3))[:3], builder.pick(extents)
    first = _leaf(builder, op, shapes.with_extent(shape, builder.between(0, len(shape) - 1), extent))
    output = _on(builder, op, first)
    seed = _seed(builder, output)
    for axis in (axis for axis, n in enumerate(seed.shape) if n == extent):
        seed.swapaxes(0, axis)[-1] *= 2 ** extent.bit_length()
    return with_seeds_as_factors(builder.case(Backward(output, seed)), scope)


@st.composite
def wired(draw: st.DrawFn, scope: Scope, name: str) -> TapeCase:
    """The op shares its operand with an addition, feeds two consumers, has an unused twin, and is swept
    twice."""
    builder, op = Builder(draw, [WHOLE, ROUGH], max_cells=100, scope=scope), OPS[name]
    shape = (builder.pick((2, 3)),) * 2
    x, y = _leaf(builder, op, shape), builder.source(shape, "leaf")
    if builder.one_in(2):
        x = builder.add("add", x, x)
    node = _on(builder, op, x)
    takes_two = op.arity == 2 or op.takes_more
    on_itself = [builder.add(name, x, x, **builder.nodes[node].fields)] if takes_two else []
    builder.nodes.append(builder.nodes[node])
    builder.shapes.append(builder.shapes[node])
    consumers = [builder.add("mul", node, builder.source(builder.shapes[node], "leaf")) for _ in range(2)]
    total = builder.add("add", x, y)
    for end in [builder.add("add", *consumers), *on_itself]:
        term = end if builder.shapes[end] in (shape, ()) else builder.add("sum", end)
        total = builder.add("add", total, term)
    passes = builder.pick((2, 2, 1)) if scope.has("repeat_backward") else 1
    return _swept(builder, *[total] * passes)


@st.composite
def guarded(draw: st.DrawFn, scope: Scope, name: str) -> TapeCase:
    """The op on the result of a relu, whose zeros are real and not a kink."""
    builder, op = Builder(draw, [WHOLE, ROUGH], max_cells=100, scope=scope), OPS[name]
    x = builder.source(_filled_shape(builder, op), "leaf")
    return _swept(builder, _on(builder, op, builder.add("relu", x)))


@st.composite
def graphs(
    draw: st.DrawFn, scope: Scope, climates: Sequence[Climate], most: int = 12, passes: int = 2
) -> TapeCase:
    builder = Builder(draw, climates, max_cells=96, scope=scope)
    builder.grow(most)
    if scope.has("add", "sum") and not builder.one_in(4):
        builder.join()
    count = builder.between(1, passes) if scope.has("repeat_backward") else 1
    computed = [k for k in reversed(range(len(builder.nodes))) if builder.nodes[k].args]
    outputs = [builder.pick(computed) if builder.one_in(4) else computed[0] for _ in range(count)]
    return _swept(builder, *outputs)


@st.composite
def fans(draw: st.DrawFn, scope: Scope) -> TapeCase:
    """Simple ops on tensors of one shape, so that many contributions meet, and each rounding shows."""
    builder = Builder(draw, [ROUGH], scope=replace(scope, features=()))
    shape = builder.pick(((), (5,), (3, 4)))
    nodes = [builder.source(shape, "leaf") for _ in range(builder.between(1, 2))]
    joining = [name for name in ("mul", "add", "sub") if scope.has(name)]
    ends = []
    for _ in range(builder.between(3, 7)):
        other = builder.source(shape, "leaf") if builder.one_in(2) else builder.pick(nodes)
        op, operand = builder.pick(joining), builder.pick(nodes[:1] + nodes)
        ends.append(builder.add(op, *builder.shuffled([operand, other])))
        nodes.append(ends[-1])
    total, *rest = builder.shuffled(ends)
    for end in rest:
        total = builder.add("add", total, end)
    builder.scope = scope  # The sources are plain, but the backend may still take a seed.
    return _swept(builder, total)


@st.composite
def chains(draw: st.DrawFn, scope: Scope) -> TapeCase:
    """y = y + x, thousands of times over, or a few times to shrink to."""
    builder = Builder(draw, [WHOLE], scope=scope)
    x = y = builder.source(builder.pick(((), (2,))), "leaf")
    is_short = builder.between(0, 999) < 10
    for _ in range(builder.pick((2, 1100)) if is_short else DEEP):
        y = builder.add("add", y, x)
    return _swept(builder, y)
