from math import inf

import numpy as np

from tapelaws.ops.kit import Ball, Bounded, Tensor, by_count, elementwise, op, shapes, widest
from tapelaws.ops.library.mean import mean_of_balls


@op(
    samples=elementwise(2).but(group="losses", hazards=["offsets", "common offset"]),
    meaning=lambda a, b: np.sum((a - b) ** 2) / np.size(a - b),
    shape=lambda a, b: shapes.broadcast(a, b)[:0],
    is_fused=True,
)
def mse_loss(a: Tensor, b: Tensor) -> Tensor:
    """mean(d * d), over the N elements of d = a - b."""
    d = a - b
    return (d * d).mean()


@mse_loss.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """S((c * (a - b)) * g) to a, then S((c * (b - a)) * g) to b. c is 2/N, divided in float64."""
    d = a - b
    c = 2 / d.size if d.size else inf
    return (c * d) * g, (c * (b - a)) * g


@mse_loss.bound
def _(a: Ball, b: Ball) -> Bounded:
    d = a - b
    value, spread = mean_of_balls(d * d)

    def vjp(g: Ball) -> list[Ball]:
        if d.mid.size == 0:
            return [x.precision.given(np.full(x.shape, np.nan)) for x in (a, b)]
        [each] = spread(g)
        sent = (each * d * 2).if_regroupable(each, d)
        if d.precision.storage:  # The quotient may underflow before g scales it up.
            sent = widest(sent, by_count(d, d.mid.size) * 2 * g)
        return [sent, -sent]

    return value, vjp
