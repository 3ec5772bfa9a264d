"""Sums and matrix products: the only places where the two profiles differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from tapelaws.model import shapes
from tapelaws.model.tensors import Array, Profile, Shape
from tapelaws.reference.fma import fma

BLOCK = 4096
LANES = 32


def fold(terms: Array) -> Array:
    """Along the last axis: start at +0.0 and add in ascending order."""
    start = np.zeros((*terms.shape[:-1], 1), terms.dtype)
    # `np.sum` adds pairwise; a running total cannot.
    return np.add.accumulate(np.concatenate([start, terms], axis=-1), axis=-1)[..., -1]


def tree(terms: Array) -> Array:
    """Along the last axis: sum each block, and then the block sums by the same rule."""
    length = terms.shape[-1]
    if length <= BLOCK:
        return block_sum(terms)
    sums = [block_sum(terms[..., start : start + BLOCK]) for start in range(0, length, BLOCK)]
    return tree(np.stack(sums, axis=-1))


def block_sum(terms: Array) -> Array:
    """Along the last axis: term i joins lane i mod 32, and the lanes combine by halving."""
    lanes = np.zeros((*terms.shape[:-1], LANES), terms.dtype)
    for start in range(0, terms.shape[-1], LANES):
        row = terms[..., start : start + LANES]
        lanes[..., : row.shape[-1]] += row
    while (half := lanes.shape[-1] // 2) > 0:
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0]


@dataclass(frozen=True)
class Arithmetic:
    profile: Profile

    def total(self, terms: Array) -> Array:
        return fold(terms) if self.profile == "strict" else tree(terms)

    def multiply_add(self, a: Array, b: Array, total: Array) -> Array:
        return total + a * b if self.profile == "strict" else fma(a, b, total)

    def sum(self, x: Array, axes: Sequence[int] | None = None) -> Array:
        """Each result element is one sum over its source elements in row-major order, not a sum of sums."""
        gone = range(x.ndim) if axes is None else axes
        kept = [axis for axis in range(x.ndim) if axis not in gone]
        shape = [x.shape[axis] for axis in kept]
        if x.size == 0:
            return np.zeros(shape, x.dtype)
        return self.total(x.transpose(*kept, *gone).reshape(prod(shape), -1)).reshape(shape)

    def sum_to(self, x: Array, shape: Shape) -> Array:
        """Undo a broadcast from `shape`. Equal shapes add nothing, so -0.0 survives only then."""
        if x.shape == shape:
            return x
        padded = (1,) * (x.ndim - len(shape)) + shape
        return self.sum(x, [axis for axis, n in enumerate(padded) if n == 1]).reshape(shape)

    def matmul(self, a: Array, b: Array) -> Array:
        """Each result element starts at +0.0 and takes in a[i, k] * b[k, j] for ascending k."""
        total = np.zeros(shapes.product(a.shape, b.shape), a.dtype)
        for k in range(a.shape[-1] if total.size else 0):
            total = self.multiply_add(a[..., :, k, None], b[..., None, k, :], total)
        return total
