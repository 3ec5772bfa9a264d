"""Fused multiply-add, which NumPy lacks: a*b + c with a single rounding.

The exact result is held as a sum of float64 terms. All but the last addition round "to odd", which keeps
in the lowest bit whether anything was lost, so the last rounding sees no false tie (Boldo and Melquiond).
"""

import math
from fractions import Fraction

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.reference.pairs import add_to_odd, two_product, two_sum


def fma(a: Array, b: Array, c: Array) -> Array:
    if c.dtype == np.float32:
        exact_product = a.astype(np.float64) * b.astype(np.float64)
        return add_to_odd(exact_product, c.astype(np.float64)).astype(np.float32)
    return _fma64(*np.broadcast_arrays(a, b, c))


def _fma64(a: Array, b: Array, c: Array) -> Array:
    product, product_error = two_product(a, b)
    total, total_error = two_sum(c, product)
    result: Array = total + add_to_odd(total_error, product_error)

    # The lines above hold where nothing overflows or underflows. These fix the other elements.
    product_is_exact = (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)
    result = np.where(product_is_exact, product + c, np.where(np.isfinite(c), result, c))
    in_range = _within(a, 400) & _within(b, 400) & (_within(c, 900) | (c == 0))
    for element in np.flatnonzero(~product_is_exact & np.isfinite(c) & ~in_range):
        result.flat[element] = _in_rationals(a.flat[element], b.flat[element], c.flat[element])
    return result


def _within(x: Array, exponent: int) -> Array:
    return np.asarray((abs(x) > 2.0**-exponent) & (abs(x) < 2.0**exponent))


def _in_rationals(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
