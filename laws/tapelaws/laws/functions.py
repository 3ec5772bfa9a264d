"""The functions of one cell and of one row, which the value and VJP laws share."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

from tapelaws.laws.sums import Float, Order, nearest
from tapelaws.model.tensors import Array
from tapelaws.reference import elementary

GELU_A = float.fromhex("0x1.9884533d43651p+0")  # 2 sqrt(2 / pi)
GELU_B = GELU_A * 0.044715
# Past this, float32 exp is 0 or inf, and tanh is 1 or -1.
SATURATED = 200


def exp(x: Float) -> Float:
    is_ordinary = abs(x) < SATURATED
    return _rounded(mpmath.exp, x) if x.dtype == np.float32 and is_ordinary else elementary.exp(x)[()]


def log(x: Float) -> Float:
    is_ordinary = 0 < x < np.inf and x != 1
    return _rounded(mpmath.log, x) if x.dtype == np.float32 and is_ordinary else elementary.log(x)[()]


def tanh(x: Float) -> Float:
    is_ordinary = 0 < abs(x) < SATURATED
    return _rounded(mpmath.tanh, x) if x.dtype == np.float32 and is_ordinary else elementary.tanh(x)[()]


def _rounded(function: Callable[[Any], Any], x: Float) -> Float:
    """float32 has the true value, correctly rounded. In float64 the reference's steps are the definition."""
    with mpmath.workprec(100):
        mantissa, exponent = mpmath.frexp(function(mpmath.mpf(float(x))))
        return nearest(Fraction(int(mantissa * 2**100), 2**100) * Fraction(2) ** exponent, "float32")


def each(function: Callable[[Float], Float], x: Array) -> Array:
    return np.array([function(cell) for cell in x.flat], x.dtype).reshape(x.shape)


def gelu_odds(x: Array) -> Array:
    return each(exp, np.asarray(-(x * (GELU_A + GELU_B * (x * x)))))


def power(x: Array, n: int) -> Array:
    """The product of x, x^2, x^4 and so on, where |n| has a bit; each is the square of the one before."""
    product = np.ones_like(x)
    for bit in reversed(f"{abs(n):b}"):
        if bit == "1":
            product = product * x
        x = x * x
    return product if n >= 0 else 1 / product


def row_sums(order: Order, x: Array) -> Array:
    return order.sums(x, (*x.shape[:-1], 1))


def row_means(order: Order, x: Array) -> Array:
    return np.asarray(row_sums(order, x) / order.number(x.shape[-1]))


def below_maximum(x: Array) -> Array:
    return np.asarray(x - x.max(axis=-1, keepdims=True, initial=-np.inf))


def probabilities(order: Order, x: Array) -> Array:
    e = each(exp, below_maximum(x))
    return np.asarray(e / row_sums(order, e))


def log_probabilities(order: Order, x: Array) -> Array:
    z = below_maximum(x)
    return np.asarray(z - each(log, row_sums(order, each(exp, z))))


def standardized(order: Order, x: Array, eps: float = 1e-5) -> tuple[Array, Array]:
    """The rows with their means taken off and scaled, and the scale of each."""
    d = x - row_means(order, x)
    r = 1 / np.sqrt(row_means(order, d * d) + order.number(eps))
    return d * r, r
