"""sin and cos, for an argument of any size. In float64 these steps are the definition."""

from collections.abc import Mapping
from math import factorial

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.reference.elementary import horner
from tapelaws.reference.pairs import Pair, halves, pair_of, plus, times, two_sum

HALF_PI = pair_of(float.fromhex("0x1.921fb54442d18p+0"), float.fromhex("0x1.1a62633145c07p-54"))
# Below this, the product of a count of right angles with each of the first three parts of π/2 is exact.
MODERATE = 2.0**20
_HEX_PARTS = "0x1.921fb54400000p+0 0x1.0b4611a600000p-34 0x1.3198a2e000000p-69 0x1.b839a252049c1p-104"
HALF_PI_IN_PARTS = [float.fromhex(part) for part in _HEX_PARTS.split()]
# The digits of 2/π after the point, in base 2^24.
_HEX_DIGITS = """
    a2f983 6e4e44 1529fc 2757d1 f534dd c0db62 95993c 439041 fe5163 abdebb c561b7 246e3a 424dd2 e00649 2eea09
    d1921c fe1deb 1cb129 a73ee8 8235f5 2ebb44 84e99c 7026b4 5f7e41 3991d6 398353 39f49c 845f8b bdf928 3b1ff8
    97ffde 05980f ef2f11 8b5a0a 6d1f6d 367ecf 27cb09 b74f46 3f669e 5fea2d 7527ba c7ebe5 f17b3d 0739f7 8a5292
    ea6bfb 5fb11f 8d5d08 560330"""
TWO_OVER_PI = np.array([int(digit, 16) for digit in _HEX_DIGITS.split()], np.float64)
# These leave an error below 2^-138, and no float64 comes within 2^-62 of a multiple of π/2.
DIGITS_USED = 9

SINE_SERIES = [(-1) ** k / factorial(2 * k + 1) for k in range(1, 9)]
COSINE_SERIES = [(-1) ** k / factorial(2 * k) for k in range(2, 10)]

# The float32 inputs whose result lies so near a tie that rounding through float64 goes the wrong way.
SINE_HARD_CASES = {"0x1.33333p+13": "-0x1.63f4bap-2"}
COSINE_HARD_CASES = {"0x1.3170fp+63": "0x1.fe2976p-1", "0x1.2b9622p+67": "0x1.f0285ep-1"}


def _reduced(x: Array) -> tuple[Array, Pair]:
    """n and r, where x = n π/2 + r, apart from whole turns. x is flat, finite and not negative."""
    n, r = np.rint(x * (1 / HALF_PI.high)), pair_of(x)
    for part in HALF_PI_IN_PARTS:
        r = plus(r, pair_of(-n * part))
    if (is_large := x >= MODERATE).any():
        n[is_large], (r.high[is_large], r.low[is_large]) = _reduced_by_digits(x[is_large])
    return n, r


def _reduced_by_digits(x: Array) -> tuple[Array, Pair]:
    # The product of x with an earlier digit is a multiple of 4.
    first = np.maximum(np.frexp(x)[1] - 55, 0) // 24
    parts, n, fraction = halves(np.ldexp(x, -24 * first)), np.zeros_like(x), pair_of(0.0)
    for k in range(DIGITS_USED):
        for part in parts:
            exact = part * (TWO_OVER_PI[first + k] * 2.0 ** (-24 * (k + 1)))
            fraction = plus(fraction, pair_of(exact - 4 * np.rint(exact / 4)))
        whole = np.rint(fraction.high)
        n, fraction = n + whole, two_sum(fraction.high - whole, fraction.low)
    return n, times(fraction, HALF_PI)


def _sine(x: Array, more_quarters: int) -> Array:
    """Of |x| + more_quarters π/2."""
    is_finite = np.isfinite(x)
    n, (r, low) = _reduced(np.where(is_finite, abs(x), 0).astype(np.float64).ravel())
    z = r * r
    sine = r + ((r * z) * horner(SINE_SERIES, z) + low * (1 - 0.5 * z))
    leading = 1 - 0.5 * z
    cosine = leading + (((1 - leading) - 0.5 * z) + ((z * z) * horner(COSINE_SERIES, z) - r * low))
    quarter = (n.astype(np.int64) + more_quarters) % 4
    return np.where(is_finite, np.choose(quarter, [sine, cosine, -sine, -cosine]).reshape(x.shape), np.nan)


def _rounded(y: Array, x: Array, hard_cases: Mapping[str, str]) -> Array:
    for hard, right in hard_cases.items() if x.dtype == np.float32 else ():
        y = np.where(abs(x) == float.fromhex(hard), float.fromhex(right), y)
    return y.astype(x.dtype)


def sin(x: Array) -> Array:
    return np.asarray(_rounded(_sine(x, 0), x, SINE_HARD_CASES) * np.copysign(1, x))


def cos(x: Array) -> Array:
    return _rounded(_sine(x, 1), x, COSINE_HARD_CASES)
