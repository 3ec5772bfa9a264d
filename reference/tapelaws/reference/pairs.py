"""Numbers of about 106 bits, each the sum of two float64 numbers."""

from typing import NamedTuple, TypeAlias

import numpy as np

from tapelaws.model.tensors import Array

Real: TypeAlias = Array | float


class Pair(NamedTuple):
    high: Array
    low: Array


def pair_of(high: Real, low: Real = 0.0) -> Pair:
    return Pair(np.asarray(high), np.asarray(low))


def halves(x: Array) -> Pair:
    """Two float64 numbers of 26 bits each, which add up to x."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return Pair(high, x - high)


def two_sum(a: Array, b: Real) -> Pair:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    b_part = total - a
    return Pair(total, (a - (total - b_part)) + (b - b_part))


def two_product(a: Array, b: Array) -> Pair:
    """The rounded product, and exactly what the rounding lost."""
    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    product = a * b
    return Pair(product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low)


def plus(a: Pair, b: Pair) -> Pair:
    total, lost = two_sum(a.high, b.high)
    return two_sum(total, lost + (a.low + b.low))


def times(a: Pair, b: Pair) -> Pair:
    product, lost = two_product(a.high, b.high)
    return two_sum(product, lost + (a.high * b.low + a.low * b.high))


def over(a: Pair, b: Pair) -> Pair:
    quotient = a.high / b.high
    remainder = plus(a, times(b, pair_of(-quotient)))
    return two_sum(quotient, remainder.high / b.high)


def add_to_odd(a: Array, b: Array) -> Array:
    """The sum if it is exact; otherwise, whichever of its two neighbours has an odd last bit."""
    total, lost = two_sum(a, b)
    wrong_neighbour = np.isfinite(total) & (lost != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(wrong_neighbour, np.nextafter(total, np.copysign(np.inf, lost)), total)
