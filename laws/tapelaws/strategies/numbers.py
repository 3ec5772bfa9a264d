"""The numbers in a tensor. Hypothesis draws a style and a seed, so size costs it nothing."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from tapelaws.model.tensors import HALF_DTYPES, Array, Dtype, finfo

Style: TypeAlias = Callable[[Generator, int, Dtype], Array]
Distribution: TypeAlias = tuple[Style, ...]
"""The styles that the tensors of one case draw from, plainest first. Most value distributions have no inf or
NaN, since a few of those soon turn every element of a tape into NaN."""

FEW = 6
SMALL = 64
# Between these powers of two, the elementary functions are neither their first term nor their limit.
TELLING_EXPONENTS = (-4, 10)


def integers(rng: Generator, size: int, dtype: Dtype) -> Array:
    return rng.choice([1, 2, 3, -1, -2, -3], size).astype(dtype)


def rough(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Every bit of the mantissa in use, so that each rounding shows."""
    return rng.uniform(-2, 2, size).astype(dtype)


def spread(rng: Generator, size: int, dtype: Dtype) -> Array:
    most = 4 if dtype == "float16" else 12  # So that a product of three fits.
    return np.asarray(np.ldexp(rough(rng, size, dtype), rng.integers(-most, most + 1, size)), dtype)


def apart(rng: Generator, size: int, dtype: Dtype) -> Array:
    """From 1/2 to 2 in size, and no two alike."""
    sizes = 0.5 + 1.5 * (rng.permutation(size) + rng.uniform(0, 0.5, size)) / max(size, 1)
    return np.asarray(sizes * rng.choice([1, -1], size), dtype)


def leaning(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Every third is negative, so a long sum grows and no row is flat. In float16 the sum of all fits."""
    halvings = max((size - 1).bit_length() - 15, 0) if dtype == "float16" else 0
    signs = np.where(np.arange(size) % 3 == 2, -1, 1)
    return np.asarray(np.ldexp(rng.uniform(0.5, 2, size) * signs, -halvings), dtype)


def saturating(rng: Generator, size: int, dtype: Dtype) -> Array:
    """From 1/128 to 128 in size, which spans the thresholds of the usual activations."""
    return np.asarray(np.ldexp(apart(rng, size, dtype), rng.integers(-6, 7, size)), dtype)


def cancelling(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Large numbers of either sign, which swallow the small ones between them and then cancel."""
    large = 2 / float(finfo(dtype).eps)
    return rng.choice([large, -large, large, -large, 1, -1, 0.5, 3], size).astype(dtype)


def zeros(rng: Generator, size: int, dtype: Dtype) -> Array:
    return rng.choice([-0.0, -0.0, 0.0, 1, -1], size).astype(dtype)


def tiny(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Subnormals, or numbers whose products are. A large tensor has only a few: they are slow to check."""
    info = finfo(dtype)
    exponent = rng.choice([info.minexp, info.minexp - info.nmant + 2, info.minexp // 2 - 3])
    elements = np.asarray(np.ldexp(rough(rng, size, dtype), exponent), dtype)
    return elements if size <= SMALL else _sprinkle(rng, rough(rng, size, dtype), elements)


def offset(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Close together and far from zero, as logits can be."""
    offsets = [-1e4, -200, 100, 200, 1e4] if dtype in HALF_DTYPES else [-1e8, -1e4, 100, 1e4, 1e8]
    return np.asarray(rng.uniform(-40, 40, size) + rng.choice(offsets), dtype)


def grid(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Few values, so that ties and exact zeros are common."""
    return rng.choice([0, 0, 1, 1, -1, 2], size).astype(dtype)


def crowded(rng: Generator, size: int, dtype: Dtype) -> Array:
    """So close together that each matters in a softmax, and far from zero."""
    offsets = [-1e4, 100, 1e3, 1e4] if dtype in HALF_DTYPES else [-1e8, 1e4, 1e6, 1e8]
    return np.asarray(rng.uniform(-2, 2, size) + rng.choice(offsets), dtype)


def displaced(rng: Generator, size: int, dtype: Dtype) -> Array:
    return np.asarray(rng.uniform(-2, 2, size) + 100, dtype)


def huddled(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Near one large number, the same for every operand, whose square rounds their differences away."""
    return np.asarray(rng.uniform(-2, 2, size) + 16 / np.sqrt(finfo(dtype).eps), dtype)


def off_centre(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Near enough to zero for a mean to tell, but the mean of the squares keeps few bits of the variance."""
    return np.asarray(rng.uniform(-2, 2, size) + 1 / np.sqrt(64 * finfo(dtype).eps), dtype)


def remote(rng: Generator, size: int, dtype: Dtype) -> Array:
    """All far smaller than 1, or all far larger."""
    exponents = [-16, -7, -5, 5, 6] if dtype == "float16" else [-29, -26, -14, 14, 26]
    return np.asarray(np.ldexp(apart(rng, size, dtype), rng.choice(exponents)), dtype)


def any_magnitude(rng: Generator, size: int, dtype: Dtype) -> Array:
    """Each of a size of its own, from all that the dtype has."""
    info = finfo(dtype)
    anywhere = rng.integers(info.minexp - info.nmant, info.maxexp - 1, size // 2)
    exponents = np.concatenate([rng.integers(*TELLING_EXPONENTS, size - size // 2), anywhere])
    signed = rng.uniform(1, 2, size) * rng.choice([1, -1], size)
    return np.asarray(np.ldexp(signed, rng.permutation(exponents)), dtype)


def of_magnitude(share: float, negative: bool, rng: Generator, size: int, dtype: Dtype) -> Array:
    """All of about one size: the dtype's largest number to the power `share`."""
    elements = np.ldexp(apart(rng, size, dtype), round(share * finfo(dtype).maxexp))
    return np.asarray(-abs(elements) if negative else elements, dtype)


def close(rng: Generator, size: int, dtype: Dtype) -> Array:
    """A few ulps apart."""
    return np.asarray(1 + rng.integers(0, 4, size) * finfo(dtype).eps, dtype)


def extreme(rng: Generator, size: int, dtype: Dtype) -> Array:
    largest = finfo(dtype).max
    specials = np.array([np.inf, -np.inf, -np.inf, np.nan, largest, -largest, 0], dtype)
    return _sprinkle(rng, rough(rng, size, dtype), specials)


def _sprinkle(rng: Generator, elements: Array, specials: Array) -> Array:
    count = min(FEW, (elements.size + 3) // 4)
    elements[rng.permutation(elements.size)[:count]] = rng.choice(specials, count)
    return elements


EXACT: Distribution = (integers,)
APART: Distribution = (apart,)
SATURATING: Distribution = (apart, saturating, saturating)
ZEROS: Distribution = (grid,)
ROUGH: Distribution = (integers, *[rough] * 5)
SPREAD: Distribution = (integers, rough, spread, spread, cancelling)
MODERATE: Distribution = (integers, rough, rough, rough)
DISTRIBUTIONS: tuple[Distribution, ...] = (
    MODERATE,
    (integers, rough, rough, spread, spread),
    (integers, rough, spread, offset, offset),
    (integers, cancelling, cancelling, cancelling),
    (integers, zeros, zeros, zeros),
    (integers, rough, tiny, tiny, tiny, tiny),
    (integers, rough, extreme, extreme),
)
