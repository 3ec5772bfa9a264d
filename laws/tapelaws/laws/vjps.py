"""What each op sends for a gradient g: how many contributions, to whom, and every bit of each.

S(t) undoes a broadcast: it is t itself if that has the operand's shape, and otherwise one sum for each cell.
"""

from dataclasses import replace

import numpy as np

from tapelaws.laws import functions
from tapelaws.laws.expect import expect_grads, expect_values
from tapelaws.laws.functions import GELU_A, GELU_B, each, log_probabilities, row_means, row_sums
from tapelaws.laws.registry import law
from tapelaws.laws.single_op import expect_sent, fields_of, gradient, operands, order_of
from tapelaws.laws.sums import per_cell
from tapelaws.laws.twins import leaf, the_seed
from tapelaws.laws.values import greatest, kept_shape, terms_in_each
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


@law("vjp.div", given=one_op_with_slots("div"))
def div(backend: Backend, case: TapeCase) -> None:
    """`a / b` sends S(g / b) to a, then S(-((g / b) * (a / b))) to b."""
    (a, b), g, order = operands(case), gradient(case), order_of(case)
    expect_sent(backend, case, order.shrink(g / b, a.shape), order.shrink(-((g / b) * (a / b)), b.shape))


@law("vjp.neg", given=one_op_with_slots("neg"))
def neg(backend: Backend, case: TapeCase) -> None:
    """`neg` sends -g."""
    expect_sent(backend, case, -gradient(case))


@law("vjp.sqrt", given=one_op_with_slots("sqrt"), examples=60)
def sqrt(backend: Backend, case: TapeCase) -> None:
    """With y its value, `sqrt` sends g / (y + y)."""
    [x], g = operands(case), gradient(case)
    expect_sent(backend, case, g / (np.sqrt(x) + np.sqrt(x)))


@law("vjp.exp", given=one_op_with_slots("exp"), examples=60)
def exp(backend: Backend, case: TapeCase) -> None:
    """With y its value, `exp` sends g * y."""
    [x], g = operands(case), gradient(case)
    expect_sent(backend, case, g * each(functions.exp, x))


@law("vjp.log", given=one_op_with_slots("log"), examples=60)
def log(backend: Backend, case: TapeCase) -> None:
    """`log` sends g / x."""
    [x], g = operands(case), gradient(case)
    expect_sent(backend, case, g / x)


@law("vjp.tanh", given=one_op_with_slots("tanh"), examples=60)
def tanh(backend: Backend, case: TapeCase) -> None:
    """With y its value, `tanh` sends g * (1 - y * y)."""
    [x], g = operands(case), gradient(case)
    y = each(functions.tanh, x)
    expect_sent(backend, case, g * (1 - y * y))


@law("vjp.gelu", given=one_op_with_slots("gelu"), examples=60)
def gelu(backend: Backend, case: TapeCase) -> None:
    """With s = 1 / (1 + e) and w = (e * s) * s, `gelu` sends g * (s + (w * x) * (A + 3B * (x * x))). Unless
    w > 0, the term after s is +0.0."""
    [x], g = operands(case), gradient(case)
    e = functions.gelu_odds(x)
    s = 1 / (1 + e)
    w = (e * s) * s
    expect_sent(backend, case, g * (s + np.where(w > 0, (w * x) * (GELU_A + (3 * GELU_B) * (x * x)), 0)))


@law("vjp.pow", given=one_op_with_slots("pow"), examples=150)
def pow_(backend: Backend, case: TapeCase) -> None:
    """`pow` sends g * (n * pow(x, n - 1)), or +0.0 if n is 0."""
    [x], g, n = operands(case), gradient(case), fields_of(case)["exponent"]
    expect_sent(backend, case, g * (float(n) * functions.power(x, n - 1)) if n else np.zeros_like(x))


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


@law("vjp.mean", given=one_op_with_slots("mean"))
def mean(backend: Backend, case: TapeCase) -> None:
    """`mean` divides g by the number of its terms, and sends that as `sum` does."""
    [x], share = operands(case), gradient(case) / order_of(case).number(terms_in_each(case))
    expect_sent(backend, case, np.broadcast_to(share.reshape(kept_shape(case)), x.shape))


@law("vjp.max", given=one_op_with_slots("max"))
def max_(backend: Backend, case: TapeCase) -> None:
    """`max` sends g / T to each of the T cells that equal the maximum, and +0.0 to the rest. The two zeros
    are equal here, and so are all NaNs."""
    [x], kept = operands(case), kept_shape(case)
    ties = (x == greatest(case)) | np.isnan(x)
    share = gradient(case).reshape(kept) / per_cell(sum, ties.astype(x.dtype), kept)
    expect_sent(backend, case, np.where(ties, share, 0))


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


@law("vjp.softmax", given=one_op_with_slots("softmax"), examples=60)
def softmax(backend: Backend, case: TapeCase) -> None:
    """With y its value, `softmax` sends y * (g - sum(g * y)), summed in each row."""
    [x], g, order = operands(case), gradient(case), order_of(case)
    y = functions.probabilities(order, x)
    expect_sent(backend, case, y * (g - row_sums(order, g * y)))


@law("vjp.layer_norm", given=one_op_with_slots("layer_norm"), examples=60)
def layer_norm(backend: Backend, case: TapeCase) -> None:
    """With h = g * weight, `layer_norm` sends ((h - sum(h) / N) - n * (sum(h * n) / N)) * r to x, then
    S(g * n) to the weight, then S(g) to the bias."""
    (x, weight, bias), g, order = operands(case), gradient(case), order_of(case)
    (n, r), h = functions.standardized(order, x, **fields_of(case)), g * weight
    to_x = ((h - row_means(order, h)) - n * row_means(order, h * n)) * r
    expect_sent(backend, case, to_x, order.shrink(g * n, weight.shape), order.shrink(g, bias.shape))


@law("vjp.mse_loss", given=one_op_with_slots("mse_loss"))
def mse_loss(backend: Backend, case: TapeCase) -> None:
    """With c = 2/N rounded once, `mse_loss` sends S((c * (a - b)) * g) to a, then S((c * (b - a)) * g)
    to b."""
    (a, b), g, order = operands(case), gradient(case), order_of(case)
    c = order.number(2) / order.number((a - b).size)
    to_a, to_b = (c * (a - b)) * g, (c * (b - a)) * g
    expect_sent(backend, case, order.shrink(to_a, a.shape), order.shrink(to_b, b.shape))


@law("vjp.cross_entropy", given=one_op_with_slots("cross_entropy"))
def cross_entropy(backend: Backend, case: TapeCase) -> None:
    """With q = -(g / N), `cross_entropy` sends its logits two contributions: q at the targets and +0.0
    elsewhere; then -(exp(lp) * r), where r is q if there is one class and q + 0.0 otherwise."""
    [logits], order, targets = operands(case), order_of(case), fields_of(case)["targets"]
    q = -(gradient(case) / order.number(len(targets)))
    r = q if logits.shape[1] == 1 else q + order.number(0)
    lp, first, second = log_probabilities(order, logits), np.empty_like(logits), np.empty_like(logits)
    for i, j in np.ndindex(logits.shape):
        first[i, j] = q if j == targets[i] else 0
        second[i, j] = -(functions.exp(lp[i, j]) * r)
    expect_sent(backend, case, first, second, to=(0, 0))
