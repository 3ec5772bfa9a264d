"""Each op's value, to the bit. A NumPy operator here is one rounding a cell; `order` does every sum."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

from tapelaws.laws.expect import expect_same_bits
from tapelaws.laws.registry import law
from tapelaws.laws.single_op import expect_value, operands, order_of
from tapelaws.laws.sums import Float, Order, fold, nearest, tree
from tapelaws.laws.twins import with_node
from tapelaws.model.backend import Backend
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Array, Shape
from tapelaws.reference import elementary
from tapelaws.strategies.single_ops import distinct_leaves, one_op, vector_sums


def exp(x: Float) -> Float:
    return _rounded(mpmath.exp, x) if x.dtype == np.float32 and abs(x) < 200 else elementary.exp(x)[()]


def log(x: Float) -> Float:
    return _rounded(mpmath.log, x) if x.dtype == np.float32 and 1 < x < np.inf else elementary.log(x)[()]


def _rounded(function: Callable[[Any], Any], x: Float) -> Float:
    """float32 has the true value, correctly rounded. In float64 the reference's steps are the definition."""
    with mpmath.workprec(100):
        mantissa, exponent = mpmath.frexp(function(mpmath.mpf(float(x))))
        return nearest(Fraction(int(mantissa * 2**100), 2**100) * Fraction(2) ** exponent, "float32")


def log_probabilities(order: Order, logits: Array) -> Array:
    result = np.empty_like(logits)
    for i, row in enumerate(logits):
        z = row - row.max()
        result[i] = z - log(order.total([exp(cell) for cell in z]))
    return result


def numpy_sum(x: Array, axes: tuple[int, ...] = (), keepdims: bool = False) -> Any:
    """What `sum` means, in no particular order."""
    return np.sum(x, axes if axes and x.ndim else None, keepdims=keepdims)


def kept_shape(case: TapeCase) -> Shape:
    """The shape of a sum's operand, with 1 for each summed axis."""
    [x] = operands(case)
    axes = [axis % max(x.ndim, 1) for axis in case.nodes[-1].fields.get("axes", ())]
    return tuple(1 if axis in axes or not axes else extent for axis, extent in enumerate(x.shape))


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
    [x], fields = operands(case), case.nodes[-1].fields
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


@law("value.relu", given=one_op("relu"))
def relu(backend: Backend, case: TapeCase) -> None:
    """`relu` is +0.0 where x < 0, and otherwise x itself, -0.0 and NaN included."""
    [x] = operands(case)
    expect_value(backend, case, np.where(x < 0, 0, x))


@law("value.sum", given=one_op("sum"))
def sum_(backend: Backend, case: TapeCase) -> None:
    """Each cell of a `sum` is one sum over its source cells in row-major order, even if there is only one."""
    [x], fields = operands(case), case.nodes[-1].fields
    shape = numpy_sum(x, **fields).shape
    expect_value(backend, case, order_of(case).sums(x, kept_shape(case)).reshape(shape))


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
    [logits], order, targets = operands(case), order_of(case), case.nodes[-1].fields["targets"]
    lp = log_probabilities(order, logits)
    terms = [-lp[i, j] if j == targets[i] else order.number(0) for i, j in np.ndindex(lp.shape)]
    expect_value(backend, case, order.total(terms) / order.number(len(targets)))
