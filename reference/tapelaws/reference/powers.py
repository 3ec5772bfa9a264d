"""expm1, log1p and power, which need more bits than float64 has on the way. These steps define them."""

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.reference.elementary import (
    EXP_RANGE,
    EXP_SERIES,
    LN2_HIGH,
    LN2_LOW,
    LOG2_E,
    SQRT_HALF,
    exp,
    horner,
    reduced,
)
from tapelaws.reference.pairs import Pair, add_to_odd, over, pair_of, plus, times, two_sum

# Beyond this on either side, one of the terms of e^x - 1 no longer counts.
EXPM1_RANGE = 44
# Below this, ln(1 + x) is x. Above its reciprocal, it is ln x.
NEGLIGIBLE = 2.0**-64
# From this exponent on, every power but those of 1 is 0 or infinite.
LARGEST_EXPONENT = 2.0**70

TWO_THIRDS = pair_of(2 / 3, float.fromhex("0x1.5555555555555p-55"))
LOG_SERIES = [2 / k for k in range(5, 29, 2)]


def _long_log(x: Pair) -> Pair:
    """To about 64 bits. With x = 2^n m and s = (m - 1) / (m + 1), it is n ln 2 + 2 (s + s^3/3 + ...)."""
    mantissa, n = np.frexp(x.high)
    n = n - (mantissa < SQRT_HALF)
    m = Pair(np.ldexp(x.high, -n), np.ldexp(x.low, -n))
    s = over(plus(m, pair_of(-1.0)), plus(m, pair_of(1.0)))
    z = times(s, s)
    series = plus(TWO_THIRDS, pair_of(z.high * horner(LOG_SERIES, z.high)))
    of_m = times(s, plus(pair_of(2.0), times(z, series)))
    return plus(two_sum(n * LN2_HIGH, n * LN2_LOW), of_m)


def log1p(x: Array) -> Array:
    wide = x.astype(np.float64)
    total = two_sum(wide, 1.0)
    long = _long_log(Pair(total.high, np.where(wide < 1 / NEGLIGIBLE, total.low, 0)))
    result = add_to_odd(*long) if x.dtype == np.float32 else long.high  # So that float32 sees no false tie.
    is_itself = (abs(wide) < NEGLIGIBLE) | (wide == np.inf)
    return np.select([is_itself, wide > -1, wide == -1], [wide, result, -np.inf], np.nan).astype(x.dtype)


def expm1(x: Array) -> Array:
    """With x = n ln 2 + r, it is (2^n - 1) + 2^n (r + r^2/2 + ...)."""
    wide = x.astype(np.float64)
    clipped = np.clip(wide, -EXPM1_RANGE, EXPM1_RANGE)
    n = np.rint(clipped * LOG2_E)
    r, s = two_sum(clipped - n * LN2_HIGH, -n * LN2_LOW), np.ldexp(1.0, np.nan_to_num(n).astype(np.int32))
    series = two_sum(r.high * horner(EXP_SERIES[1:], r.high), 0.5)
    growth = plus(r, times(times(r, r), series))
    result = plus(two_sum(s, -1.0), Pair(s * growth.high, s * growth.low)).high
    return np.asarray(np.where(wide > EXPM1_RANGE, exp(wide), np.copysign(result, wide)), x.dtype)


def power(base: Array, exponent: Array) -> Array:
    """exp(y ln |x|), with the signs and the special values of C's `pow`."""
    x, y = base.astype(np.float64), np.clip(exponent.astype(np.float64), -LARGEST_EXPONENT, LARGEST_EXPONENT)
    is_ordinary = (x != 0) & np.isfinite(x)
    t = times(_long_log(pair_of(np.where(is_ordinary, abs(x), 1))), pair_of(y))
    clipped = np.clip(t.high, *EXP_RANGE)
    n, r, tail = reduced(clipped)
    leading = two_sum(r, 1.0)
    correction = np.where(clipped == t.high, t.low, 0) * (leading.high + tail)
    size = np.ldexp(leading.high + (leading.low + (tail + correction)), n)
    size = np.where(is_ordinary, size, np.where((x == 0) == (y > 0), 0, np.inf))
    is_whole = np.rint(y) == y
    is_odd = is_whole & (np.rint(y / 2) != y / 2)
    is_nan = np.isnan(x) | np.isnan(y) | (is_ordinary & (x < 0) & ~is_whole)
    conditions = [(y == 0) | (x == 1), is_nan, is_odd]
    return np.select(conditions, [1, np.nan, np.copysign(size, x)], size).astype(base.dtype)
