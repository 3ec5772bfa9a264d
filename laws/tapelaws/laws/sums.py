"""The two orders of a float sum, one addition at a time, and the sums and products built from them."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from tapelaws.model.tensors import Array, Dtype, Profile, Shape

Float: TypeAlias = Any
"""A NumPy scalar. Each operator on it rounds once, to its own dtype."""


def fold(terms: Sequence[Float], zero: Float) -> Float:
    """The `strict` sum."""
    total = zero
    for term in terms:
        total = total + term
    return total


def tree(terms: Sequence[Float], zero: Float) -> Float:
    """The `fast` sum."""
    if len(terms) > 4096:
        return tree([tree(terms[start : start + 4096], zero) for start in range(0, len(terms), 4096)], zero)
    lanes = [fold(terms[lane::32], zero) for lane in range(32)]
    for half in (16, 8, 4, 2, 1):
        lanes = [lanes[j] + lanes[j + half] for j in range(half)]
    return lanes[0]


def nearest(exact: Fraction, dtype: Dtype) -> Float:
    """The float nearest to a non-zero rational; a tie goes to the even one."""
    info = np.finfo(dtype)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = round(abs(exact) / unit) * unit
    magnitude = float(size) if size < 2**info.maxexp else math.inf
    return np.dtype(dtype).type(magnitude if exact > 0 else -magnitude)


def fused(a: Float, b: Float, c: Float) -> Float:
    """a * b + c, rounded once."""
    if a == 0 or b == 0 or not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c  # The product is exact as it is.
    if not math.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return nearest(exact, c.dtype.name) if exact else c.dtype.type(0)


def per_element(reduce: Callable[[list[Float]], Float], x: Array, shape: Shape) -> Array:
    """For each element of `shape`, `reduce` of the elements of `x` that it broadcasts to, in row-major
    order."""
    elements = math.prod(shape)
    owners = np.broadcast_to(np.arange(elements).reshape(shape), x.shape)
    return np.array([reduce(list(x[owners == element])) for element in range(elements)], x.dtype).reshape(
        shape
    )


class Order:
    """Sums and products of whole tensors, an element at a time, in one dtype and profile."""

    def __init__(self, dtype: Dtype, profile: Profile) -> None:
        self.number = np.dtype(dtype).type
        self.strict = profile == "strict"

    def total(self, terms: Sequence[Float]) -> Float:
        return (fold if self.strict else tree)(terms, self.number(0))

    def dot(self, left: Array, right: Array) -> Float:
        total = self.number(0)
        for a, b in zip(left, right, strict=True):
            total = total + a * b if self.strict else fused(a, b, total)
        return total

    def sums(self, x: Array, shape: Shape) -> Array:
        """Each element of `shape` is one sum, in row-major order, of the elements of `x` that it broadcasts
        to."""
        return per_element(self.total, x, shape)

    def shrink(self, x: Array, shape: Shape) -> Array:
        """S(x, shape): a plain copy if the shapes are equal, and otherwise `sums`."""
        return np.asarray(x) if x.shape == shape else self.sums(x, shape)

    def product(self, rows: Array, columns: Array) -> Array:
        """Element [..., i, j] is the dot of rows[..., i, :] and columns[..., j, :]."""
        left, right = np.broadcast_arrays(rows[..., :, None, :], columns[..., None, :, :])
        shape = left.shape[:-1]
        dots = [self.dot(left[at], right[at]) for at in np.ndindex(shape)]
        return np.array(dots, self.number).reshape(shape)
