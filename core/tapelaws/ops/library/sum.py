"""`sum`, and what the other reductions share with it."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tapelaws.ops.kit import Array, Ball, Integers, Shape, Tensor, primitive, reduction, shapes


def in_numpy(reduce: Callable[..., Any], x: Array, axes: Integers | None, keepdims: bool) -> Any:
    return reduce(x, shapes.reduced_axes(np.ndim(x), axes), keepdims=keepdims)


def terms_in_each(x: Shape, axes: Integers | None) -> int:
    return prod(x[axis] for axis in shapes.reduced_axes(len(x), axes))


def as_rows(x: Tensor, axes: Integers | None) -> Tensor:
    """A row for each element of the reduction, with its terms in row-major order."""
    gone = shapes.reduced_axes(x.ndim, axes)
    moved = x.transpose([*(axis for axis in range(x.ndim) if axis not in gone), *gone])
    return moved.reshape((prod(shapes.reduction(x.shape, axes)), terms_in_each(x.shape, axes)))


def spread(g: Tensor, x: Shape, axes: Integers | None) -> Tensor:
    return g.reshape(shapes.reduction(x, axes, keepdims=True)).broadcast_to(x)


def spread_ball(g: Ball, x: Shape, axes: Integers | None) -> Ball:
    return g.moved(lambda part: np.broadcast_to(part.reshape(shapes.reduction(x, axes, keepdims=True)), x))


@primitive(samples=reduction(), meaning=partial(in_numpy, np.sum), exact=True)
def sum_(x: Shape, *, axes: Integers | None = None, keepdims: bool = False) -> Shape:
    """Each element is one sum over its sources in row-major order, even if there is only one."""
    return shapes.reduction(x, axes, keepdims)


@sum_.derivative
def _(g: Tensor, y: Tensor, x: Tensor, axes: Integers | None, keepdims: bool) -> Tensor:
    """g, copied along the summed axes."""
    return spread(g, x.shape, axes)


@sum_.bound
def _(x: Ball, axes: Integers | None, keepdims: bool) -> Ball:
    return x.sum(shapes.reduced_axes(x.mid.ndim, axes), keepdims)
