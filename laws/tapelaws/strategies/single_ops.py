"""Tapes of one op on its sources, at small sizes and at the edges of the kernels."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.cases import Attempt, Backward, Node, Sweep, TapeCase
from tapelaws.model.tensors import Profile, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, SHORTHANDS, computed
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.numbers import APART, DISTRIBUTIONS, MODERATE, Distribution, any_magnitude
from tapelaws.strategies.recipes import composite, drawn_with, mapped
from tapelaws.strategies.scope import EVERYTHING, Scope

# Where a vector, a tile, a panel, a warp, a thread block or the lanes of a sum end.
TILE_EDGES = (2, 4, 6, 8, 12, 16, 32, 64, 96, 128, 256, 512)
# Where a block of the sum tree ends, and where work starts to be shared between threads.
LONG_EDGES = (4096, 8192, 65536)


def around(edges: Sequence[int]) -> list[int]:
    return sorted({edge + offset for edge in edges for offset in (-1, 0, 1)})


@composite
def one_op(
    draw: st.DrawFn,
    *names: str,
    distributions: Sequence[Distribution] = DISTRIBUTIONS,
    max_elements: int = 96,
) -> TapeCase:
    """One op, and a backward pass from it with a drawn cotangent."""
    builder = Builder(draw, distributions, max_elements=max_elements)
    output = builder.apply(OPS[builder.pick(names)], reuse=1)
    return _swept(builder, output)


@drawn_with(Builder, max_elements=96)
def one_op_with_slots(builder: Builder, name: str) -> TapeCase:
    """One op that holds a gradient. Its operands' slots may be full, which shows how contributions arrive."""
    output = builder.apply(OPS[name], reuse=1)
    slots = (*builder.slots(odds=2)[:-1], builder.like(output))
    return builder.case(Sweep(slots, count=output + 1))


@drawn_with(Builder)
def self_differences(builder: Builder) -> TapeCase:
    """`x - x`, where the slot of x is full."""
    shape = builder.shape()
    x = builder.source(shape, "leaf")
    builder.add("sub", x, x)
    return builder.case(Sweep((builder.tensor(shape), builder.tensor(shape)), count=2))


@drawn_with(Builder)
def distinct_leaves(
    builder: Builder, *names: str, same_shape: bool = False, strided: bool = False
) -> TapeCase:
    """One op, by default any, whose operands are leaves of their own, and a backward pass from it."""
    op = OPS[builder.pick(names)] if names else builder.pick(builder.ops)
    operands, fields = builder.sample(op, builder.first_shape(op))
    operands = operands[:1] * len(operands) if same_shape else operands
    layout = builder.layout if strided else lambda rank: None
    args = [builder.add("leaf", value=builder.tensor(x), layout=layout(len(x))) for x in operands]
    return _swept(builder, builder.add(op.name, *args, **fields))


@drawn_with(Builder)
def one_frozen_operand(builder: Builder) -> TapeCase:
    """One op on one constant and leaves, and a backward pass from it."""
    op = builder.pick([op for op in builder.ops if op.arity > 1 or op.most_operands == inf])
    operands, fields = builder.sample(op, builder.first_shape(op))
    operands *= 1 + (len(operands) == 1)
    frozen = builder.between(0, len(operands) - 1)
    args = [builder.source(shape, "constant" if k == frozen else "leaf") for k, shape in enumerate(operands)]
    return _swept(builder, builder.add(op.name, *args, **fields))


def smooth_points(
    *names: str, max_elements: int, distributions: Sequence[Distribution] = (APART,)
) -> st.SearchStrategy[TapeCase]:
    """One op in float64, within its domain. By default it is smooth and well conditioned there."""
    return mapped(one_op(*names, distributions=distributions, max_elements=max_elements), _tamed)


def _tamed(case: TapeCase) -> TapeCase:
    *sources, node = case.nodes
    [backward] = case.steps
    assert isinstance(backward, Backward)
    op, fields = OPS[node.op], dict(node.fields)
    values = [np.asarray(source.fields["value"], np.float64) for source in sources]
    for position, k in enumerate(node.args):
        values[k] = np.asarray(op.samples.domain(position, values[k])) if op.samples.domain else values[k]
    if op.is_built_in and "eps" in fields:
        fields["eps"] = max(fields["eps"], 1e-5)
    if op.is_built_in and "exponent" in fields:
        fields["exponent"] = max(-7, min(fields["exponent"], 7))
    if node.op == "cast":
        fields["dtype"] = "float64"
    sources = [replace(source, fields={"value": x}) for source, x in zip(sources, values, strict=True)]
    steps = (replace(backward, seed=np.asarray(backward.seed, np.float64)),)
    return replace(case, nodes=(*sources, replace(node, fields=fields)), steps=steps, dtype="float64")


@drawn_with(Builder)
def matrix_products(builder: Builder) -> TapeCase:
    """`x.matmul_nt(w)` on two matrices."""
    rows, depth, columns = builder.extent(), builder.extent(), builder.extent()
    x, w = builder.source((rows, depth), "leaf"), builder.source((columns, depth), "leaf")
    return _swept(builder, builder.add("matmul_nt", x, w))


@drawn_with(Builder)
def linears(builder: Builder) -> TapeCase:
    """Three sources, then `linear` on them, then a backward pass from its second node."""
    product = OPS["matmul_nt"]
    operands, _ = builder.sample(product, builder.first_shape(product))
    operands.append(builder.broadcast_partner(product.shape(*operands)))
    linear = Node("linear", tuple(builder.source(shape) for shape in operands))
    return builder.case(Attempt(linear), Backward(4, builder.tensor(SHORTHANDS["linear"].shape(*operands))))


@composite
def vector_sums(draw: st.DrawFn, profile: Profile) -> TapeCase:
    builder = Builder(draw, scope=Scope(profiles=(profile,)))
    edges = around(LONG_EDGES[:2]) + [3 * 4096 + 5] * 3 if builder.one_in(3) else around(TILE_EDGES)
    builder.add("sum", builder.source((builder.pick([0, *edges]),)))
    return builder.case()


@composite
def every_magnitude(draw: st.DrawFn, *names: str, scope: Scope = EVERYTHING, size: int = 512) -> TapeCase:
    """One function, by default any, of numbers of every size. Some of its ranges have paths of their own."""
    builder = Builder(draw, distributions=[MODERATE], scope=scope)
    name = builder.pick(names or [op.name for op in builder.ops if "magnitudes" in op.samples.hazards])
    rng = builder.generator()
    args = [
        builder.add("leaf", value=any_magnitude(rng, size, builder.dtype)) for _ in range(OPS[name].arity)
    ]
    return _swept(builder, builder.add(name, *args))


@drawn_with(Builder)
def at_edges(builder: Builder, *groups: str) -> TapeCase:
    """An op of these groups with an extent at or beside an edge of the kernels, and a backward pass."""
    op = builder.pick([op for op in computed(*groups) if op.has_kernel])
    operands, fields = _edge_sample(builder, op)
    args = [builder.source(shape, "leaf") for shape in operands]
    return _swept(builder, builder.add(op.name, *args, **fields))


def _edge_sample(builder: Builder, op: Op) -> tuple[list[Shape], Fields]:
    if op.samples.spanning:
        volume = 2**21 if builder.one_in(16) else 2**15
        first, *others = op.samples.spanning(*_edge_extents(builder, 3, TILE_EDGES, volume))
        return [(2, *first) if op.samples.own_axes and builder.one_in(6) else first, *others], {}
    rank = builder.pick([rank for rank in (1, 2, 3) if rank in op.samples.ranks] or [min(op.samples.ranks)])
    shape = _edge_extents(builder, rank, TILE_EDGES + LONG_EDGES, 2**17 if builder.one_in(8) else 2**14)
    builder.max_elements = 2 * prod(shape)
    operands, fields = builder.sample(op, shape)
    if op.samples.own_axes == 0:
        partners = [tuple(1 if builder.one_in(3) else extent for extent in shape) for _ in operands[1:]]
        operands = builder.shuffled([shape, *partners])
    return operands, fields


def _edge_extents(builder: Builder, count: int, edges: Sequence[int], volume: int) -> Shape:
    extents = [builder.pick(around(edges))]
    for _ in range(count - 1):
        extent = builder.pick([n for n in around(edges) if n <= 3 or n * prod(extents) <= volume])
        extents.insert(builder.between(0, len(extents)), extent)
    return tuple(extents)


def _swept(builder: Builder, output: int) -> TapeCase:
    return builder.case(Backward(output, builder.like(output)))
