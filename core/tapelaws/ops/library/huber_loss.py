import math
from typing import Any

import mpmath

from tapelaws.model.refusals import InvalidArgument
from tapelaws.ops.kit import Array, Shape, Tensor, bounded_as, elementwise, op, shapes


def _shape(a: Shape, b: Shape, delta: float) -> Shape:
    shapes.same(a, b)
    if not 0 < delta < math.inf:
        raise InvalidArgument(f"delta must be finite and above 0, not {delta:g}")
    return ()


def _meaning(a: Array, b: Array, delta: float) -> Any:
    distances = [abs(x - y) for x, y in zip(a.flat, b.flat, strict=True)]
    return mpmath.fsum(d**2 - max(d - delta, 0) ** 2 for d in distances) / (2 * a.size)


@op(
    samples=elementwise(2, broadcasts=False, fields={"delta": (None, 0.3, 2.0)}).but(
        group="losses", hazards=["common offset"]
    ),
    meaning=_meaning,
    shape=_shape,
)
def huber_loss(a: Tensor, b: Tensor, *, delta: float = 1.0) -> Tensor:
    """With d = |a - b|, the mean of (0.5 * d) * d where d < delta, and elsewhere delta * (d - delta / 2)."""
    d = abs(a - b)
    return (d < delta).where((0.5 * d) * d, delta * (d - delta / 2)).mean()


@huber_loss.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor, delta: float) -> tuple[Tensor, Tensor]:
    """c = clamp(a - b, -delta, delta) * (g / N) to a, then -c to b."""
    sent = (a - b).clamp(-delta, delta) * (g / a.size)
    return sent, -sent


@bounded_as(huber_loss)
def _(a: Tensor, b: Tensor, delta: float) -> Tensor:
    """As optax has it. Where d may be delta, the two parts' kinks cancel."""
    d = abs(a - b)
    inner = d.minimum(delta)
    return (0.5 * inner * inner + delta * (d - inner)).mean()
