"""exp, log and tanh from + - * / alone, so that no result depends on a platform's maths library.

In float64 these steps are the definition, and are within 1 ulp. Rounded to float32, they give the
correctly rounded result for every input.
"""

from collections.abc import Sequence
from math import factorial

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.reference.pairs import halves

# ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
LN2_HIGH = float.fromhex("0x1.62e42feep-1")
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
LOG2_E = float.fromhex("0x1.71547652b82fep+0")
SQRT_HALF = float.fromhex("0x1.6a09e667f3bcdp-1")

# In float64, exp is 0 or infinite outside this range, and tanh is 1 from this point on.
EXP_RANGE = (-746, 710)
TANH_IS_ONE = 20

EXP_SERIES = [1 / factorial(k) for k in range(2, 14)]
LOG_SERIES = [2 / k for k in range(3, 23, 2)]

# The float32 inputs whose logarithm lies so near a tie that rounding through float64 goes the wrong way.
LOG_HARD_CASES = {
    "0x1.827a74p-7": "-0x1.1c2b1ep+2",
    "0x1.2f1fd6p+3": "0x1.1fcbcep+1",
    "0x1.bacb4ap+25": "0x1.1e0696p+4",
    "0x1.b121a6p+76": "0x1.a9a3f2p+5",
    "0x1.6351d8p+95": "0x1.08b512p+6",
}


def horner(coefficients: Sequence[float], x: Array) -> Array:
    """c0 + x*(c1 + x*(c2 + ...)), with every product and sum rounded."""
    total = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = coefficient + x * total
    return total


def reduced(x: Array) -> tuple[Array, Array, Array]:
    """n, r and tail, where x = n ln 2 + r, and e^x = 2^n (1 + r + tail)."""
    n = np.rint(x * LOG2_E)
    high, low = x - n * LN2_HIGH, n * LN2_LOW
    r = high - low
    lost = (high - r) - low
    return np.nan_to_num(n).astype(np.int32), r, (r * r) * horner(EXP_SERIES, r) + lost


def exp(x: Array) -> Array:
    n, r, tail = reduced(np.clip(x.astype(np.float64), *EXP_RANGE))
    return np.asarray(np.ldexp(1 + (r + tail), n), x.dtype)


def tanh(x: Array) -> Array:
    """With E = e^2|x| - 1, held as high + low, the result is E / (E + 2), with its remainder divided too."""
    n, r, tail = reduced(2 * np.minimum(abs(x.astype(np.float64)), TANH_IS_ONE))
    s = np.ldexp(1.0, n)
    first = (s - 1) + s * r
    rest = (((s - 1) - first) + s * r) + s * tail
    high = first + rest
    low = (first - high) + rest
    divisor = high + 2
    d, q = halves(divisor)[0], halves(high / divisor)[0]  # Short enough for q * d to be exact.
    remainder = ((high - q * d) + low) - q * (((2 - d) + high) + low)
    return np.asarray(np.copysign(q + remainder / divisor, x), x.dtype)


def log(x: Array) -> Array:
    """With x = 2^n (1 + f) and s = f / (2 + f), the result is n ln 2 + 2 (s + s^3/3 + ...)."""
    mantissa, n = np.frexp(x.astype(np.float64))
    small = mantissa < SQRT_HALF
    f, n = np.where(small, 2 * mantissa, mantissa) - 1, n - small
    s = f / (2 + f)
    tail = (s * s) * horner(LOG_SERIES, s * s)
    half_square = 0.5 * (f * f)
    result = n * LN2_HIGH + (f - (half_square - (s * (half_square + tail) + n * LN2_LOW)))
    if x.dtype == np.float32:
        for hard, right in LOG_HARD_CASES.items():
            result = np.where(x == float.fromhex(hard), float.fromhex(right), result)
    return np.select([x == np.inf, x > 0, x == 0], [np.inf, result, -np.inf], np.nan).astype(x.dtype)
