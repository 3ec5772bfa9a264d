from typing import Any

import mpmath
import numpy as np

from tapelaws.ops.kit import Array, Tensor, bounded_as, elementwise, op, shapes


def _meaning(logits: Array, targets: Array) -> Any:
    pairs = zip(logits.flat, targets.flat, strict=True)
    return mpmath.fsum(mpmath.log(1 + mpmath.exp(x)) - x * t for x, t in pairs) / logits.size


def _as_probabilities(position: int, x: Array) -> Array:
    return np.where(abs(x) > 1, 1 / np.maximum(abs(x), 1), abs(x)) if position else x


@op(
    samples=elementwise(2, broadcasts=False).but(group="losses", domain=_as_probabilities),
    meaning=_meaning,
    shape=lambda logits, targets: shapes.same(logits, targets)[:0],
)
def bce_with_logits(logits: Tensor, targets: Tensor) -> Tensor:
    """mean(t * softplus(-x) + (1 - t) * softplus(x)), for logits x and targets t."""
    return (targets * (-logits).softplus() + (1 - targets) * logits.softplus()).mean()


@bce_with_logits.derivative
def _(g: Tensor, y: Tensor, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """(sigmoid(x) - t) * q to x, then -x * q to t, with q = g / N."""
    each = g / logits.size
    return (logits.sigmoid() - targets) * each, -logits * each


@bounded_as(bce_with_logits, or_as_its_body=True)
def _(logits: Tensor, targets: Tensor) -> Tensor:
    """softplus(x) may be x + softplus(-x), which cancels."""
    of_ones = (-logits).softplus()
    return (targets * of_ones + (logits + of_ones) - targets * (logits + of_ones)).mean()
