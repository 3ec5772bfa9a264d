"""The orders of a sum, and what else no single op's law says of roundings."""

from dataclasses import replace

import numpy as np

from tapelaws.laws.expect import expect_grads, expect_same_bits, expect_values
from tapelaws.laws.registry import law
from tapelaws.laws.sums import fold, tree
from tapelaws.laws.twins import leaf, operands, the_cotangent, with_node
from tapelaws.model.backend import Backend
from tapelaws.model.cases import Node, TapeCase
from tapelaws.model.tensors import Array, Slot
from tapelaws.strategies.single_ops import distinct_leaves, matrix_products, vector_sums


@law("sum.strict_order", given=vector_sums("strict"))
def strict_sum_is_the_fold(backend: Backend, case: TapeCase) -> None:
    """Under `strict`, a sum starts at +0.0 and adds its terms in ascending order."""
    [x] = operands(case)
    expect_values(backend.run(case), {1: np.asarray(fold(list(x), x.dtype.type(0)))})


@law("sum.fast_order", given=vector_sums("fast"))
def fast_sum_is_the_tree(backend: Backend, case: TapeCase) -> None:
    """Under `fast`, term i of a block of 4096 joins lane i mod 32, the lanes combine by halving, and several
    block sums are summed again by the same rule."""
    [x] = operands(case)
    expect_values(backend.run(case), {1: np.asarray(tree(list(x), x.dtype.type(0)))})


@law("sum.axes_wrap", given=distinct_leaves("sum"))
def axes_wrap(backend: Backend, case: TapeCase) -> None:
    """Signed axes wrap by max(rank, 1), their order does not matter, and listing none means all."""
    [x], fields = operands(case), case.nodes[1].fields
    span = max(x.ndim, 1)
    plain = sorted(axis % span for axis in fields.get("axes") or range(span))
    twin = with_node(case, 1, replace(case.nodes[1], fields={**fields, "axes": tuple(plain)}))
    expect_same_bits(backend.run(case), backend.run(twin))


@law("vjp.negation", given=distinct_leaves("sub", same_shape=True))
def negation(backend: Backend, case: TapeCase) -> None:
    """The negation in `sub` flips the sign bit of g, a zero's too, whatever the operands hold."""
    g = the_cotangent(case)
    expect_grads(backend.run(case), {1: np.copysign(g, np.where(np.signbit(g), 1, -1).astype(g.dtype))})


@law("vjp.reads_transpose", given=matrix_products())
def reads_transpose(backend: Backend, case: TapeCase) -> None:
    """A product that reads an operand transposed in place, forward or backward, gives the bits of a plain
    `matmul` by a transposed copy."""

    def plain(a: Array, b: Array) -> Slot:
        nodes = (leaf(a.copy()), leaf(b.copy()), Node("matmul", (0, 1)))
        return backend.run(replace(case, nodes=nodes, steps=())).values[2]

    (x, w), g, result = operands(case), the_cotangent(case), backend.run(case)
    expect_values(result, {2: plain(x, w.T)})
    expect_grads(result, {0: plain(g, w), 1: plain(g.T, x)})
