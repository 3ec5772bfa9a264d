import math
from collections.abc import Callable

import numpy as np

from tapelaws.model.refusals import InvalidArgument
from tapelaws.ops.kit import Ball, Bounded, Choices, Drawn, Shape, Tensor, elementwise, op

_BOUNDS = (
    {"min": -1.0, "max": 1.0},
    {"min": 0.0},
    {"max": 0.3},
    {"min": 0.0, "max": 6.0},
    {"min": 1.0, "max": 1.0},
)


def _draw(choices: Choices, x: Shape) -> Drawn:
    return [], choices.pick([*_BOUNDS, *[{"min": 1.0, "max": -0.5}] * choices.corners])


def _shape(x: Shape, min: float | None, max: float | None) -> Shape:
    if (min, max) == (None, None) or math.isnan(min or 0) or math.isnan(max or 0):
        raise InvalidArgument("it needs a min or a max, and neither may be NaN")
    return x


def _meaning(x: float, **bounds: float | None) -> float:
    low, high = bounds["min"], bounds["max"]
    return min(max(x, -math.inf if low is None else low), math.inf if high is None else high)


@op(samples=elementwise().but(draw=_draw), meaning=_meaning, shape=_shape)
def clamp(x: Tensor, *, min: float | None = None, max: float | None = None) -> Tensor:
    """`min` where x is below that; and then `max` where the result is above that. A NaN stays."""
    x = x if min is None else (x < min).where(min, x)
    return x if max is None else (x > max).where(max, x)


@clamp.bound
def _(x: Ball, min: float | None, max: float | None) -> Bounded:
    p = x.precision
    farthest = np.minimum(p.ceiling, p.storage.largest if p.storage else math.inf)

    def limited(x: Ball, number: float | None, sign: int) -> tuple[Ball, Callable[[Ball], Ball]]:
        """From above if the sign is 1. Every x of which anything is known lies within `finfo.max`."""
        if number is None or number * sign >= farthest:
            return x, lambda g: g
        edge = p.constant(number) if number and math.isfinite(number) else p.given(number)
        return x.by_side(edge, *(x, edge)[::sign]), lambda g: x.by_side(edge, *(g, g.masked())[::sign])

    raised, through_min = limited(x, min, -1)
    y, through_max = limited(raised, max, 1)
    return y, lambda g: [through_min(through_max(g))]
