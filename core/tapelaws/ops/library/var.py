from typing import Any

import numpy as np

from tapelaws.ops.kit import Array, Integers, Tensor, bounded_in_16_bits_as, op, reduction, shapes
from tapelaws.ops.library.sum import in_numpy, terms_in_each


def _meaning(x: Array, axes: Integers | None, keepdims: bool, correction: int) -> Any:
    count, total = terms_in_each(x.shape, axes), in_numpy(np.sum, x, axes, keepdims)
    return (in_numpy(np.sum, x**2, axes, keepdims) - total**2 / count) / max(count - correction, 0)


@op(
    samples=reduction(fields={"correction": (None, 0, 0, 2)}).but(hazards=["variance"]),
    meaning=_meaning,
    shape=lambda x, axes, keepdims, correction: shapes.reduction(x, axes, keepdims),
)
def var(x: Tensor, *, axes: Integers | None = None, keepdims: bool = False, correction: int = 1) -> Tensor:
    """sum(d * d) / max(N - correction, 0), over the N elements of d = x - mean(x)."""
    d = x - x.mean(axes, keepdims=True)
    return (d * d).sum(axes, keepdims) / max(terms_in_each(x.shape, axes) - correction, 0)


@bounded_in_16_bits_as(var)
def _(x: Tensor, axes: Integers | None, keepdims: bool, correction: int) -> Tensor:
    """Through a mean, whose sum and count may not overflow."""
    d, count = x - x.mean(axes, keepdims=True), terms_in_each(x.shape, axes)
    return (d * d).mean(axes, keepdims) * (count / (count - correction) if count > correction else np.inf)
