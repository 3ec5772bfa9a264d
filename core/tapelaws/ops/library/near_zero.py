"""log1p and expm1, which keep every digit near zero."""

import mpmath
import numpy as np

from tapelaws.ops.kit import ULPS, Ball, Bounded, Shape, Tensor, primitive, widest
from tapelaws.ops.library.elementary import ANYWHERE


@primitive(samples=ANYWHERE.but(domain=lambda _, x: np.where(x <= -1, -x, x)), meaning=mpmath.log1p)
def log1p(x: Shape) -> Shape:
    """ln(1 + x): correctly rounded in float32, and within 1 ulp in float64."""
    return x


@log1p.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g / (1 + x)."""
    return g / (1 + x)


@log1p.bound
def _(x: Ball) -> Ball:
    """It may be x ln(1 + x) / ((1 + x) - 1)."""
    return x.through(np.log1p, ULPS["log"] + ULPS["div"] + 1).as_a_logarithm()


@primitive(samples=ANYWHERE, meaning=mpmath.expm1)
def expm1(x: Shape) -> Shape:
    """e^x - 1: correctly rounded in float32, and within 1 ulp in float64."""
    return x


@expm1.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * exp(x)."""
    return g * x.exp()


@expm1.bound
def _(x: Ball) -> Bounded:
    """It may be tanh(x / 2) (e^x + 1), and its slope may be y + 1 as well as e^x."""
    y = x.settled().rounded(2).through(np.expm1, ULPS["exp"] + ULPS["tanh"] + 1)
    y = y.stored().stored().stored()
    return y, lambda g: [g * widest(y + 1, x.exp())]
