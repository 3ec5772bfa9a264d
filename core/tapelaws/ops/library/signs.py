import mpmath
import numpy as np

from tapelaws.ops.kit import ULPS, Ball, Bounded, Tensor, elementwise, op


@op(samples=elementwise(), meaning=mpmath.sign, exact=True, sends_nothing=True)
def sign(x: Tensor) -> Tensor:
    """1 above zero, -1 below, and otherwise +0.0, for a NaN too."""
    return (x > 0) - (x < 0)


@sign.bound
def _(x: Ball) -> Ball:
    """NumPy's sign of a NaN is NaN."""
    return x.precision.between(np.sign(x.low), np.sign(x.high)).only_where(x.is_bounded)


@op(samples=elementwise(), meaning=mpmath.fabs, exact=True)
def abs_(x: Tensor) -> Tensor:
    """x without its sign."""
    return (x < 0).where(-x, x + 0)


@abs_.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * sign(x)."""
    return g * x.sign()


@abs_.bound
def _(x: Ball) -> Bounded:
    """It may send g x / |x|."""

    def vjp(g: Ball) -> list[Ball]:
        return [
            x.by_side(0, -g, g).rounded(2 * ULPS["div"] + 1).if_regroupable(g, x).only_where(x.is_bounded)
        ]

    return x.precision.ball(abs(x.mid), x.rad, x.mass), vjp
