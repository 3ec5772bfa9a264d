"""Ops that combine many cells into one: reductions and matrix products."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tapelaws.model import shapes
from tapelaws.model.tensors import Array
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops.rule import Recorded, Sent


def sum_(ar: Arithmetic, x: Array, axes: Sequence[int] | None = None, keepdims: bool = False) -> Recorded:
    value = ar.sum(x, shapes.reduced_axes(x.ndim, axes)).reshape(shapes.reduction(x.shape, axes, keepdims))
    kept_shape = shapes.reduction(x.shape, axes, keepdims=True)
    return value, lambda g: [(0, np.broadcast_to(g.reshape(kept_shape), x.shape).copy())]


def mean(ar: Arithmetic, x: Array, axes: Sequence[int] | None = None, keepdims: bool = False) -> Recorded:
    total, spread = sum_(ar, x, axes, keepdims)
    count = x.dtype.type(prod(x.shape[axis] for axis in shapes.reduced_axes(x.ndim, axes)))
    return total / count, lambda g: spread(g / count)


def max_(_: Arithmetic, x: Array, axes: Sequence[int] | None = None, keepdims: bool = False) -> Recorded:
    gone = shapes.reduced_axes(x.ndim, axes)
    most = x.max(gone, keepdims=True)
    # NumPy may give either zero as the maximum of both. Here +0.0 is the larger.
    has_no_sign = (~np.signbit(x)).any(gone, keepdims=True)
    most = np.where(most == 0, np.where(has_no_sign, abs(most), -abs(most)), most)
    ties = (x == most) | np.isnan(x)

    def vjp(g: Array) -> Sent:
        count = Arithmetic("fast").sum(ties.astype(x.dtype), gone)  # A fold of ones would stall at 2^24.
        return [(0, np.where(ties, g.reshape(most.shape) / count.reshape(most.shape), 0))]

    return most.reshape(shapes.reduction(x.shape, axes, keepdims)), vjp


def matmul(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    return ar.matmul(a, b), lambda g: [
        (0, ar.sum_to(ar.matmul(g, b.mT), a.shape)),
        (1, ar.sum_to(ar.matmul(a.mT, g), b.shape)),
    ]


def matmul_nt(ar: Arithmetic, x: Array, w: Array) -> Recorded:
    return ar.matmul(x, w.mT), lambda g: [
        (0, ar.sum_to(ar.matmul(g, w), x.shape)),
        (1, ar.sum_to(ar.matmul(g.mT, x), w.shape)),
    ]
