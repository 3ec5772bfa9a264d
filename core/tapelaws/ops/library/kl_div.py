from math import prod
from typing import Any

import mpmath
import numpy as np

from tapelaws.ops.kit import Array, Tensor, bounded_in_16_bits_as, elementwise, op, shapes


def _meaning(log_probabilities: Array, targets: Array) -> Any:
    pairs = zip(log_probabilities.flat, targets.flat, strict=True)
    return mpmath.fsum(t * mpmath.log(t / mpmath.exp(x)) for x, t in pairs if t) / len(targets)


_SAMPLES = elementwise(2, broadcasts=False).but(
    ranks=range(1, shapes.MAX_RANK + 1),
    domain=lambda position, x: np.abs(x) if position else x,
    group="losses",
)


@op(samples=_SAMPLES, meaning=_meaning, shape=lambda x, targets: shapes.same(shapes.rows(x), targets)[:0])
def kl_div(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    """One sum of t * log(t) - t * x, or of +0.0 where the target t is 0, divided by the first extent N."""
    is_zero = targets.equal(0)
    return is_zero.where(0, targets * targets.log() - targets * log_probabilities).sum() / targets.shape[0]


@kl_div.derivative
def _(g: Tensor, y: Tensor, log_probabilities: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """-t * q to x, then ((log(t) + 1) - x) * q to t, with q = g / N."""
    each = g / targets.shape[0]
    return -targets * each, ((targets.log() + 1) - log_probabilities) * each


@bounded_in_16_bits_as(kl_div)
def _(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    """Through a mean, whose sum and count may not overflow."""
    terms = targets.equal(0).where(0, targets * targets.log() - targets * log_probabilities)
    return terms.mean() * prod(targets.shape[1:]) if targets.size else terms.sum() / targets.shape[0]
