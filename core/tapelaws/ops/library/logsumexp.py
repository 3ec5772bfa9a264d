import math
from typing import Any

import mpmath
import numpy as np

from tapelaws.ops.kit import (
    ULPS,
    Array,
    Ball,
    Bounded,
    Fields,
    Hidden,
    Integers,
    Tensor,
    masked_last,
    op,
    reduction,
    shapes,
)
from tapelaws.ops.library.softmax import exponentials, through_maximum
from tapelaws.ops.library.sum import in_numpy, spread_ball


def _meaning(x: Array, axes: Integers | None, keepdims: bool) -> Any:
    return np.frompyfunc(mpmath.log, 1, 1)(in_numpy(np.sum, np.asarray(mpmath.e**x), axes, keepdims))


def _shifted(x: Tensor, axes: Integers | None) -> tuple[Tensor, Tensor]:
    most = x.max(axes, keepdims=True).stop_gradient()
    shift = (abs(most) < math.inf).where(most, 0)
    return shift, (x - shift).exp()


def _masked(hidden: Hidden, operands: list[Array], fields: Fields) -> tuple[list[Array], Fields]:
    return masked_last(hidden, operands, {"axes": (1,)})


@op(
    samples=reduction().but(accepts=lambda x, corners: corners, hazards=["offsets", "peaks"], mask=_masked),
    meaning=_meaning,
    shape=shapes.reduction,
)
def logsumexp(x: Tensor, *, axes: Integers | None = None, keepdims: bool = False) -> Tensor:
    """log(sum(e)) + m, with e = exp(x - m). m is max(x), or 0 if that is not finite. With no terms it is
    -inf."""
    shape = shapes.reduction(x.shape, axes, keepdims)
    if not x.size:
        return x.new_full(shape, -math.inf)
    shift, e = _shifted(x, axes)
    return (e.sum(axes, keepdims=True).log() + shift).reshape(shape)


@logsumexp.derivative  # As g exp(x - y), it would lose the small terms beside a large offset.
def _(g: Tensor, y: Tensor, x: Tensor, axes: Integers | None, keepdims: bool) -> Tensor:
    """g * (e / sum(e))."""
    if not x.size:
        return x
    e = _shifted(x, axes)[1]
    return g.reshape(shapes.reduction(x.shape, axes, keepdims=True)) * (e / e.sum(axes, keepdims=True))


@logsumexp.bound
def _(x: Ball, axes: Integers | None, keepdims: bool) -> Bounded:
    gone = shapes.reduced_axes(x.mid.ndim, axes)
    e, most = exponentials(x, gone)[1], x.mid.max(gone, keepdims=True, initial=-np.inf)
    total = e.sum(gone)
    y = total.log() + x.precision.given(most)

    def vjp(g: Ball) -> list[Ball]:
        shares = (x - y).exp().hull(e / total) if x.precision.model.is_fused else e / total
        return [
            through_maximum((spread_ball(g, x.shape, axes) * shares).rounded(4 * ULPS["div"]), g, x, gone)
        ]

    return y.moved(lambda part: part.reshape(shapes.reduction(x.shape, axes, keepdims))), vjp
