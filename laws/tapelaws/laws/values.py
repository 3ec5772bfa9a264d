"""Each op's value, to the bit. A NumPy operator here is one rounding a cell; `order` does every sum."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tapelaws.laws import functions
from tapelaws.laws.expect import expect_same_bits
from tapelaws.laws.functions import each, log_probabilities
from tapelaws.laws.registry import law
from tapelaws.laws.single_op import expect_value, fields_of, operands, order_of
from tapelaws.laws.sums import Float, fold, per_cell, tree
from tapelaws.laws.twins import with_node
from tapelaws.model.backend import Backend
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Array, Shape
from tapelaws.strategies.single_ops import distinct_leaves, one_op, vector_sums


def numpy_reduction(
    reduce: Callable[..., Any], x: Array, axes: tuple[int, ...] = (), keepdims: bool = False
) -> Any:
    """What a reduction means, in no particular order."""
    return reduce(x, axes if axes and x.ndim else None, keepdims=keepdims)


def kept_shape(case: TapeCase) -> Shape:
    """The shape of a sum's operand, with 1 for each summed axis."""
    [x] = operands(case)
    axes = [axis % max(x.ndim, 1) for axis in fields_of(case).get("axes", ())]
    return tuple(1 if axis in axes or not axes else extent for axis, extent in enumerate(x.shape))


def reduced_shape(case: TapeCase) -> Shape:
    [x] = operands(case)
    return tuple(numpy_reduction(np.sum, x, **fields_of(case)).shape)


def terms_in_each(case: TapeCase) -> int:
    [x] = operands(case)
    return prod(extent for extent, kept in zip(x.shape, kept_shape(case), strict=True) if kept == 1)


def greatest(case: TapeCase) -> Array:
    """The maxima, in the kept shape."""

    def height(cell: Float) -> tuple[bool, Float, bool]:
        return bool(np.isnan(cell)), cell, not np.signbit(cell)

    [x] = operands(case)
    return per_cell(lambda terms: max(terms, key=height), x, kept_shape(case))


@law("sum.strict_order", given=vector_sums("strict"))
def strict_sum_is_the_fold(backend: Backend, case: TapeCase) -> None:
    """Under `strict`, a sum starts at +0.0 and adds its terms in ascending order."""
    [x] = operands(case)
    expect_value(backend, case, fold(list(x), x.dtype.type(0)))


@law("sum.fast_order", given=vector_sums("fast"))
def fast_sum_is_the_tree(backend: Backend, case: TapeCase) -> None:
    """Under `fast`, term i of a block of 4096 joins lane i mod 32, the lanes combine by halving, and several
    block sums are summed again by the same rule."""
    [x] = operands(case)
    expect_value(backend, case, tree(list(x), x.dtype.type(0)))


@law("sum.axes_wrap", given=distinct_leaves("sum"))
def axes_wrap(backend: Backend, case: TapeCase) -> None:
    """Signed axes wrap by max(rank, 1), their order does not matter, and listing none means all."""
    [x], fields = operands(case), fields_of(case)
    span = max(x.ndim, 1)
    plain = sorted(axis % span for axis in fields.get("axes") or range(span))
    twin = with_node(case, 1, replace(case.nodes[1], fields={**fields, "axes": tuple(plain)}))
    expect_same_bits(backend.run(case), backend.run(twin))


@law("value.add", given=one_op("add"), examples=250)
def add(backend: Backend, case: TapeCase) -> None:
    """`add` is a + b, with NumPy's broadcasting."""
    a, b = operands(case)
    expect_value(backend, case, a + b)


@law("value.sub", given=one_op("sub"), examples=250)
def sub(backend: Backend, case: TapeCase) -> None:
    """`sub` is a - b, with NumPy's broadcasting."""
    a, b = operands(case)
    expect_value(backend, case, a - b)


@law("value.mul", given=one_op("mul"), examples=250)
def mul(backend: Backend, case: TapeCase) -> None:
    """`mul` is a * b, with NumPy's broadcasting."""
    a, b = operands(case)
    expect_value(backend, case, a * b)


@law("value.div", given=one_op("div"))
def div(backend: Backend, case: TapeCase) -> None:
    """`div` is a / b, with NumPy's broadcasting."""
    a, b = operands(case)
    expect_value(backend, case, a / b)


@law("value.neg", given=one_op("neg"))
def neg(backend: Backend, case: TapeCase) -> None:
    """`neg` flips the sign bit, a zero's too."""
    [x] = operands(case)
    expect_value(backend, case, -x)


@law("value.sqrt", given=one_op("sqrt"), examples=60)
def sqrt(backend: Backend, case: TapeCase) -> None:
    """`sqrt` is correctly rounded. It keeps -0.0, and is NaN below that."""
    [x] = operands(case)
    expect_value(backend, case, np.sqrt(x))


@law("value.exp", given=one_op("exp"), examples=60)
def exp(backend: Backend, case: TapeCase) -> None:
    """`exp` is correctly rounded in float32, and follows the steps of the specification in float64."""
    [x] = operands(case)
    expect_value(backend, case, each(functions.exp, x))


@law("value.log", given=one_op("log"), examples=60)
def log(backend: Backend, case: TapeCase) -> None:
    """`log` is correctly rounded in float32, and follows the steps of the specification in float64."""
    [x] = operands(case)
    expect_value(backend, case, each(functions.log, x))


@law("value.tanh", given=one_op("tanh"), examples=60)
def tanh(backend: Backend, case: TapeCase) -> None:
    """`tanh` is correctly rounded in float32, and follows the steps of the specification in float64."""
    [x] = operands(case)
    expect_value(backend, case, each(functions.tanh, x))


@law("value.gelu", given=one_op("gelu"), examples=60)
def gelu(backend: Backend, case: TapeCase) -> None:
    """With A = 2 sqrt(2 / pi), B = 0.044715 A and e = exp(-(x * (A + B * (x * x)))), `gelu` is
    x / (1 + e)."""
    [x] = operands(case)
    expect_value(backend, case, x / (1 + functions.gelu_odds(x)))


@law("value.pow", given=one_op("pow"))
def pow_(backend: Backend, case: TapeCase) -> None:
    """`pow` multiplies the repeated squares of x that |n| has a bit for, lowest first. If n is negative, it
    is 1 over that."""
    [x] = operands(case)
    expect_value(backend, case, functions.power(x, fields_of(case)["exponent"]))


@law("value.relu", given=one_op("relu"))
def relu(backend: Backend, case: TapeCase) -> None:
    """`relu` is +0.0 where x < 0, and otherwise x itself, -0.0 and NaN included."""
    [x] = operands(case)
    expect_value(backend, case, np.where(x < 0, 0, x))


@law("value.sum", given=one_op("sum"))
def sum_(backend: Backend, case: TapeCase) -> None:
    """Each cell of a `sum` is one sum over its source cells in row-major order, even if there is only one."""
    [x] = operands(case)
    expect_value(backend, case, order_of(case).sums(x, kept_shape(case)).reshape(reduced_shape(case)))


@law("value.mean", given=one_op("mean"))
def mean(backend: Backend, case: TapeCase) -> None:
    """`mean` is `sum` divided by the number of its terms."""
    [x], order = operands(case), order_of(case)
    means = order.sums(x, kept_shape(case)) / order.number(terms_in_each(case))
    expect_value(backend, case, means.reshape(reduced_shape(case)))


@law("value.max", given=one_op("max"), examples=150)
def max_(backend: Backend, case: TapeCase) -> None:
    """Each cell of `max` is the greatest of its source cells, where NaN is above everything and +0.0 is
    above -0.0."""
    expect_value(backend, case, greatest(case).reshape(reduced_shape(case)))


@law("value.matmul", given=one_op("matmul"))
def matmul(backend: Backend, case: TapeCase) -> None:
    """Cell [i, j] of `matmul` is the dot of a[i, k] and b[k, j] over ascending k: each product rounded and
    then added under `strict`, fused under `fast`."""
    a, b = operands(case)
    expect_value(backend, case, order_of(case).product(a, b.mT))


@law("value.matmul_nt", given=one_op("matmul_nt"))
def matmul_nt(backend: Backend, case: TapeCase) -> None:
    """Cell [i, j] of `matmul_nt` is the dot of x[i, k] and W[j, k] over ascending k."""
    x, w = operands(case)
    expect_value(backend, case, order_of(case).product(x, w))


@law("value.softmax", given=one_op("softmax"), examples=60)
def softmax(backend: Backend, case: TapeCase) -> None:
    """In each row, with e = exp(x - max(x)), `softmax` is e / sum(e)."""
    [x] = operands(case)
    expect_value(backend, case, functions.probabilities(order_of(case), x))


@law("value.layer_norm", given=one_op("layer_norm"), examples=60)
def layer_norm(backend: Backend, case: TapeCase) -> None:
    """In each row of N cells, d = x - sum(x) / N, r = 1 / sqrt(sum(d * d) / N + eps) and n = d * r.
    `layer_norm` is n * weight + bias."""
    x, weight, bias = operands(case)
    n, _ = functions.standardized(order_of(case), x, **fields_of(case))
    expect_value(backend, case, n * weight + bias)


@law("value.mse_loss", given=one_op("mse_loss"))
def mse_loss(backend: Backend, case: TapeCase) -> None:
    """With d = a - b broadcast to N cells, `mse_loss` is sum(d * d) / N."""
    (a, b), order = operands(case), order_of(case)
    d = np.ravel(a - b)
    expect_value(backend, case, order.total(list(d * d)) / order.number(d.size))


@law("value.cross_entropy", given=one_op("cross_entropy"))
def cross_entropy(backend: Backend, case: TapeCase) -> None:
    """In each of N rows, z = x - max(x) and lp = z - log(sum(exp(z))). `cross_entropy` is the sum over all
    cells, of -lp at the targets and +0.0 elsewhere, divided by N."""
    [logits], order, targets = operands(case), order_of(case), fields_of(case)["targets"]
    lp = log_probabilities(order, logits)
    terms = [-lp[i, j] if j == targets[i] else order.number(0) for i, j in np.ndindex(lp.shape)]
    expect_value(backend, case, order.total(terms) / order.number(len(targets)))
