"""Ops that take in or rearrange cells, and do not change them."""

from collections.abc import Sequence

import numpy as np

from tapelaws.model.tensors import Array, Shape
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops.rule import Recorded, Sent


def source(_: Arithmetic, value: Array, shape: Shape | None = None) -> Recorded:
    return value.copy().reshape(value.shape if shape is None else shape), lambda g: []


def reshape(_: Arithmetic, x: Array, shape: Shape) -> Recorded:
    return x.reshape(shape), lambda g: [(0, g.reshape(x.shape))]


def transpose(_: Arithmetic, x: Array, axes: Sequence[int]) -> Recorded:
    inverse = np.argsort([axis % x.ndim for axis in axes]).tolist()
    return x.transpose(axes).copy(), lambda g: [(0, g.transpose(inverse).copy())]


def slice_(_: Arithmetic, x: Array, axis: int, start: int, stop: int, step: int = 1) -> Recorded:
    place = (*[slice(None)] * (axis % x.ndim), slice(start, stop, step))

    def vjp(g: Array) -> Sent:
        padded = np.zeros(x.shape, x.dtype)
        padded[place] = g
        return [(0, padded)]

    return x[place].copy(), vjp


def concat(_: Arithmetic, *parts: Array, axis: int) -> Recorded:
    boundaries = np.cumsum([part.shape[axis] for part in parts])[:-1]
    return np.concatenate(parts, axis), lambda g: list(enumerate(np.split(g, boundaries, axis)))


def index_select(_: Arithmetic, x: Array, axis: int, indices: Sequence[int]) -> Recorded:
    def vjp(g: Array) -> Sent:
        totals = np.zeros(x.shape, x.dtype)
        for position, index in enumerate(indices):
            totals.swapaxes(0, axis)[index] += g.swapaxes(0, axis)[position]
        return [(0, totals)]

    return x.take(np.array(indices, np.int64), axis), vjp
