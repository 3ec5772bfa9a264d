"""The tapes of a certificate. Each sample generator puts an op where one kind of fault shows, within a
backend's scope."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS
from tapelaws.strategies import numbers
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.numbers import EXACT, ROUGH, ZEROS, Distribution
from tapelaws.strategies.recipes import NoCase, composite
from tapelaws.strategies.scope import Scope
from tapelaws.strategies.tapes import DEEP


def with_cotangents_as_factors(case: TapeCase, scope: Scope) -> TapeCase:
    """For a backend that starts only from ones: the output times its cotangent. Ones alone would hide
    faults."""
    if scope.has("seed") or case.directions:
        return case
    nodes, steps = list(case.nodes), []
    for step in case.steps:
        assert isinstance(step, Backward)
        if step.seed is None or not scope.has("mul"):
            steps.append(Backward(step.output))
            continue
        source = "constant" if scope.has("constant") else "leaf"
        nodes.append(Node(source, fields={"value": step.seed.astype(case.dtype)}))
        if step.seed.dtype != case.dtype:
            nodes.append(Node("cast", (len(nodes) - 1,), {"dtype": step.seed.dtype.name}))
        nodes.append(Node("mul", (step.output, len(nodes) - 1)))
        steps.append(Backward(len(nodes) - 1))
    return replace(case, nodes=tuple(nodes), steps=tuple(steps))


def _cotangent(builder: Builder, output: int) -> Array:
    """Never zero and never huge, whatever the operands are."""
    shape = builder.shapes[output]
    style = numbers.integers if builder.distribution in (EXACT, ZEROS) else numbers.rough
    elements = style(builder.generator(), int(np.prod(shape)), builder.node_dtypes[output])
    return builder.as_a_cotangent(output, elements.reshape(shape))


def _swept(builder: Builder, *outputs: int) -> TapeCase:
    case = builder.case(*(Backward(k, _cotangent(builder, k)) for k in outputs))
    return with_cotangents_as_factors(case, builder.scope)


def _about(
    draw: st.DrawFn, scope: Scope, name: str, distributions: Sequence[Distribution], max_elements: int = 192
) -> Builder:
    """For a tape whose shapes must suit the limits of one op."""
    builder = Builder(draw, distributions, max_elements, scope)
    builder.limits = scope.limits.of_op(name)
    return builder


def _leaf(builder: Builder, op: Op, shape: Shape, position: int | None = None) -> int:
    """By default for the main operand, which gains the leading axes that it lacks."""
    shape = op.samples.fitted(builder.within_limits((1,) * (min(op.samples.ranks) - len(shape)) + shape))
    return builder.in_domain(
        builder.source(shape, "leaf"), op, op.samples.main if position is None else position
    )


def _filled_shape(builder: Builder, op: Op, extents: Sequence[int] = (2, 3, 4, 5, 7)) -> Shape:
    ranks = [rank for rank in (2, 1, 2, 3, 3, 4) if rank in op.samples.ranks] or [min(op.samples.ranks)]
    rank = op.samples.own_axes or builder.pick(ranks)
    return builder.within_limits(
        tuple(builder.pick(extents if rank < 3 else extents[:2]) for _ in range(rank))
    )


def _on(builder: Builder, op: Op, main: int, fields: Fields | None = None) -> int:
    """`op` on that node, and on new leaves, which are empty only if it is."""
    shape, limits = builder.shapes[main], builder.limits
    if not builder.suits(op, shape):
        raise NoCase
    builder.limits = replace(limits, empty=0 in shape)
    (operands, drawn), builder.limits = builder.sample(op, shape), limits
    args = [main if k == op.samples.main else builder.source(x, "leaf") for k, x in enumerate(operands)]
    args = [k if k == main else builder.in_domain(k, op, position) for position, k in enumerate(args)]
    return builder.add(op.name, *args, **(fields or drawn))


@composite
def alone(draw: st.DrawFn, scope: Scope, name: str, distributions: Sequence[Distribution]) -> TapeCase:
    """Any shapes: 0-d, empty, of rank 8, broadcast, strided, or one operand twice."""
    builder = Builder(draw, distributions, max_elements=96, scope=scope)
    return _swept(builder, builder.apply(OPS[name], reuse=1))


def alone_on_leaves(
    draw: st.DrawFn, scope: Scope, name: str, distributions: Sequence[Distribution]
) -> tuple[Builder, int]:
    """A tape that ends in the op. Its leaves have several elements on every axis, or else any shapes."""
    builder, op = _about(draw, scope, name, distributions, max_elements=100), OPS[name]
    shape = builder.first_shape(op) if builder.one_in(3) else _filled_shape(builder, op)
    return builder, _on(builder, op, _leaf(builder, op, shape))


@composite
def filled(draw: st.DrawFn, scope: Scope, name: str, distribution: Distribution) -> TapeCase:
    """Leaves of several elements on every axis."""
    builder, op = _about(draw, scope, name, [distribution], max_elements=400), OPS[name]
    return _swept(builder, _on(builder, op, _leaf(builder, op, _filled_shape(builder, op))))


@composite
def every_magnitude(draw: st.DrawFn, scope: Scope, name: str) -> TapeCase:
    """An op that works element by element, on elements from all over the dtype's range. It may take one leaf
    twice."""
    builder, op = _about(draw, scope, name, [(numbers.any_magnitude,)]), OPS[name]
    first = _leaf(builder, op, (1024,))
    shape = builder.shapes[first]
    others = [first if builder.one_in(4) else _leaf(builder, op, shape, k) for k in range(1, op.arity)]
    return _swept(builder, builder.add(name, first, *others, **builder.sample(op, shape)[1]))


@composite
def of_style(draw: st.DrawFn, scope: Scope, name: str, style: numbers.Style) -> TapeCase:
    """The main operand has such numbers throughout, and the others are near 1. A norm over two or three
    elements has hardly any gradient, so the axes are longer."""
    builder, op = _about(draw, scope, name, [(style,)], max_elements=400), OPS[name]
    first = _leaf(builder, op, _filled_shape(builder, op, (4, 5, 6, 7)))
    builder.distribution = ROUGH
    return _swept(builder, _on(builder, op, first))


@composite
def many_parts(draw: st.DrawFn, scope: Scope, name: str) -> TapeCase:
    builder, op = _about(draw, scope, name, [ROUGH]), OPS[name]
    axis = builder.pick((1, -1, 0))
    extents = [builder.between(1, 3) for _ in range(builder.pick((5, 9, 33)))]
    parts = [_leaf(builder, op, (2, extent) if axis else (extent, 2)) for extent in extents]
    return _swept(builder, builder.add(name, *parts, axis=axis))


@composite
def wide(draw: st.DrawFn, scope: Scope, name: str) -> TapeCase:
    """Past a tile on every axis, where kernels switch to their fast paths, with every bit of each number in
    use."""
    builder, op = _about(draw, scope, name, [(numbers.rough,)], max_elements=10_000), OPS[name]
    rows, columns, more = (builder.pick((33, 48, 65)) for _ in range(3))
    if not op.samples.spanning:
        return _swept(builder, _on(builder, op, _leaf(builder, op, (rows, columns))))
    operands = [builder.source(shape, "leaf") for shape in op.samples.spanning(rows, columns, more)]
    operands = [builder.in_domain(k, op, position) for position, k in enumerate(operands)]
    return _swept(builder, builder.add(name, *operands))


@composite
def peaked(draw: st.DrawFn, scope: Scope, name: str, extents: Sequence[int]) -> TapeCase:
    """Long rows, whose last element is by far the greatest."""
    builder, op = _about(draw, scope, name, [ROUGH]), OPS[name]
    if not (shape := builder.within_limits((2, builder.pick(extents)))):
        raise NoCase
    x = builder.tensor(shape)
    x[..., -1] = 1000
    first = builder.add("leaf", value=x)
    return _swept(builder, _on(builder, op, first, {"axes": (x.ndim - 1,)} if "axes" in op.fields else None))


@composite
def guarded(draw: st.DrawFn, scope: Scope, name: str) -> TapeCase:
    """The op on the result of a relu, whose zeros are real and not a kink."""
    builder, op = _about(draw, scope, name, [EXACT, ROUGH], max_elements=100), OPS[name]
    x = builder.source(_filled_shape(builder, op), "leaf")
    return _swept(builder, _on(builder, op, builder.add("relu", x)))


@composite
def graphs(
    draw: st.DrawFn, scope: Scope, distributions: Sequence[Distribution], most: int = 12, passes: int = 2
) -> TapeCase:
    builder = Builder(draw, distributions, max_elements=96, scope=scope)
    builder.grow(most)
    if scope.has("add", "sum") and not builder.one_in(4):
        builder.join()
    count = builder.between(1, passes) if scope.has("repeat_backward") else 1
    computed = [k for k in reversed(range(len(builder.nodes))) if builder.nodes[k].args]
    outputs = [builder.pick(computed) if builder.one_in(4) else computed[0] for _ in range(count)]
    return _swept(builder, *outputs)


@composite
def fans(draw: st.DrawFn, scope: Scope) -> TapeCase:
    """Simple ops on tensors of one shape, so that many contributions meet, and each rounding shows."""
    builder = Builder(draw, [ROUGH], scope=replace(scope, features=()))
    shape = builder.within_limits(builder.pick(((), (5,), (3, 4))))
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
    builder.scope = scope  # The sources are plain, but the backend may still take a cotangent.
    return _swept(builder, total)


@composite
def chains(draw: st.DrawFn, scope: Scope) -> TapeCase:
    """y = y + x, thousands of times over, or a few times to shrink to."""
    builder = Builder(draw, [EXACT], scope=scope)
    x = y = builder.source(builder.within_limits(builder.pick(((), (2,)))), "leaf")
    is_short = builder.between(0, 999) < 10
    length = builder.pick((2, 1100)) if is_short else DEEP
    room = scope.limits.max_nodes - 3  # A cotangent may take two nodes.
    if not scope.is_half:
        for _ in range(int(min(length, room))):
            y = builder.add("add", y, x)
        return _swept(builder, y)
    # In 16 bits that sum stalls, rightly, and so does that of the gradients. So each step adds new zeros.
    zeros, source = (
        np.zeros(builder.shapes[x], builder.dtype),
        "constant" if scope.has("constant") else "leaf",
    )
    for _ in range(int(min(length, room / 2))):
        y = builder.add("add", y, builder.add(source, value=zeros))
    return _swept(builder, y)
