from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tapelaws.ops.kit import Ball, Integers, Tensor, op, reduction, shapes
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


def by_count(x: Ball, count: int) -> Ball:
    """In 16 bits the count or its reciprocal may be rounded first. The count may not overflow."""
    share, storage = x / count, x.precision.storage
    return share.widened(max(storage.unit, storage.floor * count) * share.size) if storage else share


def averaged(x: Ball, axes: Sequence[int], count: int, keepdims: bool = True) -> Ball:
    """A sum over a count. In 16 bits the sum may be rounded too, but it may not overflow either."""
    p = x.precision
    if not p.storage:
        return x.sum(axes, keepdims) / count
    in_float32 = replace(p, model=replace(p.model, stores_each_step=False))
    total = replace(x, precision=in_float32).sum(axes, keepdims).narrowed(replace(p.storage, largest=np.inf))
    return by_count(replace(total, precision=p), count)
