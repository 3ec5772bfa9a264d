"""Faults in the ops that work cell by cell."""

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference import elementary
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops import cells
from tapelaws.reference.ops.rule import Recorded


@mutant("div_by_reciprocal", caught_by="value.div", op="div")
def div_by_reciprocal(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """a / b is computed as a * (1 / b)."""
    return a * (1 / b), cells.div(ar, a, b)[1]


@mutant("div_vjp_squares", caught_by="vjp.div", op="div")
def div_vjp_squares(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """The VJP of `div` squares its divisor, which rounds otherwise and overflows sooner."""
    return a / b, lambda g: [(0, ar.sum_to(g / b, a.shape)), (1, ar.sum_to(-(g * a) / (b * b), b.shape))]


@mutant("neg_from_zero", caught_by="value.neg", op="neg")
def neg_from_zero(ar: Arithmetic, x: Array) -> Recorded:
    """-x is computed as 0 - x, which leaves +0.0 as it is."""
    return 0 - x, cells.neg(ar, x)[1]


@mutant("neg_vjp_from_zero", caught_by="vjp.neg", op="neg")
def neg_vjp_from_zero(ar: Arithmetic, x: Array) -> Recorded:
    """`neg` sends 0 - g."""
    return -x, lambda g: [(0, 0 - g)]


@mutant("sqrt_by_inverse_root", caught_by="value.sqrt", op="sqrt")
def sqrt_by_inverse_root(ar: Arithmetic, x: Array) -> Recorded:
    """The root is computed as x times its inverse root."""
    return x * (1 / np.sqrt(x)), cells.sqrt(ar, x)[1]


@mutant("sqrt_vjp_by_reciprocal", caught_by="vjp.sqrt", op="sqrt")
def sqrt_vjp_by_reciprocal(ar: Arithmetic, x: Array) -> Recorded:
    """`sqrt` sends g * (0.5 / y)."""
    return np.sqrt(x), lambda g: [(0, g * (0.5 / np.sqrt(x)))]


@mutant("exp_by_squaring", caught_by="value.exp", op="exp")
def exp_by_squaring(ar: Arithmetic, x: Array) -> Recorded:
    """`exp` is the square of exp(x / 2), and so an ulp or two off."""
    return elementary.exp(x / 2) ** 2, cells.exp(ar, x)[1]


@mutant("exp_vjp_of_expm1", caught_by="vjp.exp", op="exp")
def exp_vjp_of_expm1(ar: Arithmetic, x: Array) -> Recorded:
    """`exp` sends g * (y - 1) + g, which loses a small y."""
    y = elementary.exp(x)
    return y, lambda g: [(0, g * (y - 1) + g)]


@mutant("log_through_base_two", caught_by="value.log", op="log")
def log_through_base_two(ar: Arithmetic, x: Array) -> Recorded:
    """`log` is a rounded base-2 logarithm times ln 2."""
    return (elementary.log(x) * elementary.LOG2_E) * (1 / elementary.LOG2_E), cells.log(ar, x)[1]


@mutant("log_vjp_by_reciprocal", caught_by="vjp.log", op="log")
def log_vjp_by_reciprocal(ar: Arithmetic, x: Array) -> Recorded:
    """`log` sends g * (1 / x)."""
    return elementary.log(x), lambda g: [(0, g * (1 / x))]


@mutant("tanh_cancels", caught_by="value.tanh", op="tanh")
def tanh_cancels(ar: Arithmetic, x: Array) -> Recorded:
    """`tanh` is 1 - 2 / (exp(2x) + 1), which cancels near zero."""
    return 1 - 2 / (elementary.exp(x + x) + 1), cells.tanh(ar, x)[1]


@mutant("tanh_vjp_factored", caught_by="vjp.tanh", op="tanh")
def tanh_vjp_factored(ar: Arithmetic, x: Array) -> Recorded:
    """`tanh` sends g * ((1 - y) * (1 + y))."""
    y = elementary.tanh(x)
    return y, lambda g: [(0, g * ((1 - y) * (1 + y)))]


@mutant("gelu_cancels", caught_by="value.gelu", op="gelu")
def gelu_cancels(ar: Arithmetic, x: Array) -> Recorded:
    """`gelu` adds 1 to a rounded tanh, which cancels where x is negative."""
    v = x * (cells.GELU_LINEAR + cells.GELU_CUBIC * (x * x))
    return x * (1 + elementary.tanh(v / 2)) / 2, cells.gelu(ar, x)[1]


@mutant("gelu_vjp_overflows", caught_by="vjp.gelu", op="gelu")
def gelu_vjp_overflows(ar: Arithmetic, x: Array) -> Recorded:
    """The VJP of `gelu` is NaN where its exponential overflows."""
    value, vjp = cells.gelu(ar, x)
    return value, lambda g: vjp(np.where((value == 0) & (x < -1), np.nan, g))


@mutant("gelu_gate_frozen", caught_by="calculus.smooth", op="gelu")
def gelu_gate_frozen(ar: Arithmetic, x: Array) -> Recorded:
    """The VJP of `gelu` takes its gate for a constant."""
    value, _ = cells.gelu(ar, x)
    return value, lambda g: [(0, g * (value / x))]


@mutant("pow_inverts_first", caught_by="value.pow", op="pow")
def pow_inverts_first(ar: Arithmetic, x: Array, exponent: int) -> Recorded:
    """For a negative exponent, `pow` raises 1 / x."""
    return cells.power(1 / x if exponent < 0 else x, abs(exponent)), cells.pow_(ar, x, exponent)[1]


@mutant("pow_vjp_by_quotient", caught_by="vjp.pow", op="pow")
def pow_vjp_by_quotient(ar: Arithmetic, x: Array, exponent: int) -> Recorded:
    """`pow` sends g * (n * y / x), which is NaN at zero."""
    y = cells.power(x, exponent)
    return y, lambda g: [(0, g * (float(exponent) * y / x))]


@mutant("div_by_logarithms", caught_by="value.div", op="div")
def div_by_logarithms(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """In float32, a / b is exp(log a - log b), with logarithms of 26 bits. It is within the error bound
    unless both are far from 1."""

    def short_log(x: Array) -> Array:
        mantissa, exponent = np.frexp(elementary.log(abs(x.astype(np.float64))))
        return np.asarray(np.ldexp(np.rint(mantissa * 2**26), exponent - 26))

    value, vjp = cells.div(ar, a, b)
    is_ordinary = np.isfinite(value) & (value != 0) & (a.dtype == np.float32)
    return np.where(
        is_ordinary, np.copysign(elementary.exp(short_log(a) - short_log(b)), value), value
    ).astype(a.dtype), vjp
