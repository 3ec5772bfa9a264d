import numpy as np

from tapelaws.ops.kit import Ball, Bounded, Shape, Tensor, elementwise, primitive


@primitive(samples=elementwise(), meaning=lambda x: max(x, 0), exact=True)
def relu(x: Shape) -> Shape:
    """+0.0 where x < 0, and otherwise x itself, -0.0 and NaN included."""
    return x


@relu.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """+0.0 where x ≤ 0, and otherwise g itself, also where x is NaN."""
    return x.less_equal(0).where(0, g)


@relu.bound
def _(x: Ball) -> Bounded:
    """At the kink, any share of g is right."""
    on, off = x.mid > x.rad, x.mid < -x.rad
    clipped = x.precision.ball(np.maximum(x.mid, 0), x.rad, x.mass)

    def vjp(g: Ball) -> list[Ball]:
        return [g.where(on, g.masked().where(off, g.any_share()))]

    return x.zeros().where(off, clipped).only_where(x.is_bounded), vjp
