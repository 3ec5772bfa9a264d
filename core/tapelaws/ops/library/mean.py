from collections.abc import Callable

import numpy as np

from tapelaws.ops.kit import Ball, Integers, Tensor, averaged, by_count, op, reduction, shapes
from tapelaws.ops.library.sum import in_numpy, spread, spread_ball, terms_in_each


@op(
    samples=reduction(),
    meaning=lambda x, axes, keepdims: in_numpy(np.sum, x, axes, keepdims) / terms_in_each(x.shape, axes),
    shape=shapes.reduction,
    is_fused=True,
)
def mean(x: Tensor, *, axes: Integers | None = None, keepdims: bool = False) -> Tensor:
    """`sum` / N, for N terms."""
    return x.sum(axes, keepdims) / terms_in_each(x.shape, axes)


@mean.derivative
def _(g: Tensor, y: Tensor, x: Tensor, axes: Integers | None, keepdims: bool) -> Tensor:
    """g / N, copied along the summed axes."""
    return spread(g / terms_in_each(x.shape, axes), x.shape, axes)


@mean.bound
def mean_of_balls(
    x: Ball, axes: Integers | None = None, keepdims: bool = False
) -> tuple[Ball, Callable[[Ball], list[Ball]]]:
    count = terms_in_each(x.shape, axes)
    value = averaged(x, shapes.reduced_axes(x.mid.ndim, axes), count, keepdims)
    value = value.widened(count * x.precision.floor)  # Each term may be divided, and underflow.
    return value, lambda g: [spread_ball(by_count(g, count), x.shape, axes)]
