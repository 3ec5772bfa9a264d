"""Faults that stay within the error bounds on all but a few inputs. They are what `hunt` is measured on."""

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant, right
from tapelaws.reference import elementary
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.primitives import Recorded


@mutant("div_by_logarithms", caught_by="value.div", op="div")
def div_by_logarithms(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """In float32, a / b is exp(log a - log b), with logarithms of 26 bits. It is within the error bound
    unless both are far from 1."""

    def short_log(x: Array) -> Array:
        mantissa, exponent = np.frexp(elementary.log(abs(x.astype(np.float64))))
        return np.asarray(np.ldexp(np.rint(mantissa * 2**26), exponent - 26))

    value, vjp = right("div")(ar, a, b)
    quotient = np.copysign(elementary.exp(short_log(a) - short_log(b)), value).astype(a.dtype)
    return np.where(np.isfinite(value) & (value != 0) & (a.dtype == np.float32), quotient, value), vjp


@mutant("tanh_saturates_early", caught_by="edges.functions", op="tanh")
def tanh_saturates_early(ar: Arithmetic, x: Array) -> Recorded:
    """In float32, `tanh` is 1 from 7.5 on. That is outside the error bound only just past 7.5."""
    value, vjp = right("tanh")(ar, x)
    return np.where((abs(x) >= 7.5) & (x.dtype == np.float32), np.sign(x), value), vjp


@mutant("softmax_skips_small_terms", caught_by="edges.rows", op="softmax")
def softmax_skips_small_terms(ar: Arithmetic, x: Array) -> Recorded:
    """The sum in `softmax` leaves out terms below 8 ulps of 1. That is outside the error bound only if most
    of a row is just below that."""
    e = elementary.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    kept = np.where(e < 8 * np.finfo(x.dtype).eps, 0, e)
    return e / ar.sum(kept, [x.ndim - 1])[..., None], right("softmax")(ar, x)[1]


@mutant("sqrt_vjp_guarded", caught_by="edges.functions", op="sqrt")
def sqrt_vjp_guarded(ar: Arithmetic, x: Array) -> Recorded:
    """In float32, the VJP of `sqrt` adds 1e-12 to its divisor. That is outside the error bound only for x
    below about 3e-14."""
    y, guard = np.sqrt(x), 1e-12 if x.dtype == np.float32 else -0.0
    return y, lambda g: [(0, g / (y + y + guard))]
