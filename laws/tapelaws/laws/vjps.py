"""What each op sends for a gradient g: how many contributions, to whom, and every bit of each.

S(t) undoes a broadcast: it is t itself if that has the operand's shape, and otherwise one sum for each cell.
"""

from dataclasses import replace

import numpy as np

from tapelaws.laws.expect import expect_grads, expect_values
from tapelaws.laws.registry import law
from tapelaws.laws.single_op import expect_sent, gradient, operands, order_of
from tapelaws.laws.twins import leaf, the_seed
from tapelaws.laws.values import exp, kept_shape, log_probabilities
from tapelaws.model.backend import Backend
from tapelaws.model.cases import Node, TapeCase
from tapelaws.model.tensors import Array, Slot
from tapelaws.strategies.single_ops import distinct_leaves, matrix_products, one_op_with_slots


@law("vjp.add", given=one_op_with_slots("add"), examples=250)
def add(backend: Backend, case: TapeCase) -> None:
    """`a + b` sends S(g) to a, then S(g) to b."""
    (a, b), g, order = operands(case), gradient(case), order_of(case)
    expect_sent(backend, case, order.shrink(g, a.shape), order.shrink(g, b.shape))


@law("vjp.sub", given=one_op_with_slots("sub"), examples=250)
def sub(backend: Backend, case: TapeCase) -> None:
    """`a - b` sends S(g) to a, then S(-g) to b: it negates first, and then sums."""
    (a, b), g, order = operands(case), gradient(case), order_of(case)
    expect_sent(backend, case, order.shrink(g, a.shape), order.shrink(-g, b.shape))


@law("vjp.negation", given=distinct_leaves("sub", same_shape=True))
def negation(backend: Backend, case: TapeCase) -> None:
    """The negation in `sub` flips the sign bit of g, a zero's too, whatever the operands hold."""
    g = the_seed(case)
    expect_grads(backend.run(case), {1: np.copysign(g, np.where(np.signbit(g), 1, -1).astype(g.dtype))})


@law("vjp.mul", given=one_op_with_slots("mul"), examples=250)
def mul(backend: Backend, case: TapeCase) -> None:
    """`a * b` sends S(g * b) to a, then S(g * a) to b."""
    (a, b), g, order = operands(case), gradient(case), order_of(case)
    expect_sent(backend, case, order.shrink(g * b, a.shape), order.shrink(g * a, b.shape))


@law("vjp.relu", given=one_op_with_slots("relu"))
def relu(backend: Backend, case: TapeCase) -> None:
    """`relu` sends +0.0 where x <= 0, and otherwise g itself, also where x is NaN."""
    [x] = operands(case)
    expect_sent(backend, case, np.where(x <= 0, 0, gradient(case)))


@law("vjp.sum", given=one_op_with_slots("sum"))
def sum_(backend: Backend, case: TapeCase) -> None:
    """`sum` sends one contribution of its operand's shape, with g copied along the summed axes."""
    [x] = operands(case)
    expect_sent(backend, case, np.broadcast_to(gradient(case).reshape(kept_shape(case)), x.shape))


@law("vjp.matmul", given=one_op_with_slots("matmul"))
def matmul(backend: Backend, case: TapeCase) -> None:
    """`a @ b` sends a the dots of g[i, j] and b[k, j] over j, then b the dots of a[i, k] and g[i, j] over i;
    each through S."""
    (a, b), g, order = operands(case), gradient(case), order_of(case)
    to_a, to_b = order.product(g, b), order.product(a.mT, g.mT)
    expect_sent(backend, case, order.shrink(to_a, a.shape), order.shrink(to_b, b.shape))


@law("vjp.matmul_nt", given=one_op_with_slots("matmul_nt"))
def matmul_nt(backend: Backend, case: TapeCase) -> None:
    """`matmul_nt` sends x the dots of g[i, j] and W[j, k] over j, then W the dots of g[i, j] and x[i, k] over
    i; each through S."""
    (x, w), g, order = operands(case), gradient(case), order_of(case)
    to_x, to_w = order.product(g, w.mT), order.product(g.mT, x.mT)
    expect_sent(backend, case, order.shrink(to_x, x.shape), order.shrink(to_w, w.shape))


@law("vjp.reads_transpose", given=matrix_products())
def reads_transpose(backend: Backend, case: TapeCase) -> None:
    """A product that reads an operand transposed in place, forward or backward, gives the bits of a plain
    `matmul` by a transposed copy."""

    def plain(a: Array, b: Array) -> Slot:
        nodes = (leaf(a.copy()), leaf(b.copy()), Node("matmul", (0, 1)))
        return backend.run(replace(case, nodes=nodes, steps=())).values[2]

    (x, w), g, result = operands(case), the_seed(case), backend.run(case)
    expect_values(result, {2: plain(x, w.T)})
    expect_grads(result, {0: plain(g, w), 1: plain(g.T, x)})


@law("vjp.mse_loss", given=one_op_with_slots("mse_loss"))
def mse_loss(backend: Backend, case: TapeCase) -> None:
    """With c = 2/N rounded once, `mse_loss` sends S((c * (a - b)) * g) to a, then S((c * (b - a)) * g)
    to b."""
    (a, b), g, order = operands(case), gradient(case), order_of(case)
    c = order.number(2) / order.number((a - b).size)
    expect_sent(
        backend, case, order.shrink((c * (a - b)) * g, a.shape), order.shrink((c * (b - a)) * g, b.shape)
    )


@law("vjp.cross_entropy", given=one_op_with_slots("cross_entropy"))
def cross_entropy(backend: Backend, case: TapeCase) -> None:
    """With q = -(g / N), `cross_entropy` sends its logits two contributions: q at the targets and +0.0
    elsewhere; then -(exp(lp) * r), where r is q if there is one class and q + 0.0 otherwise."""
    [logits], order, targets = operands(case), order_of(case), case.nodes[-1].fields["targets"]
    q = -(gradient(case) / order.number(len(targets)))
    r = q if logits.shape[1] == 1 else q + order.number(0)
    lp, first, second = log_probabilities(order, logits), np.empty_like(logits), np.empty_like(logits)
    for i, j in np.ndindex(logits.shape):
        first[i, j] = q if j == targets[i] else 0
        second[i, j] = -(exp(lp[i, j]) * r)
    expect_sent(backend, case, first, second, to=(0, 0))
