import math
from collections.abc import Callable

import mpmath
import numpy as np

from tapelaws.ops.kit import ULPS, Ball, Shape, Tensor, primitive
from tapelaws.ops.library.elementary import ANYWHERE

SLOPE_AT_ZERO = float.fromhex("0x1.20dd750429b6dp+0")


@primitive(samples=ANYWHERE, meaning=mpmath.erf)
def erf(x: Shape) -> Shape:
    """The error function: correctly rounded in float32, and within 1 ulp in float64."""
    return x


@erf.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * (2/√π * exp(-(x * x)))."""
    return g * (SLOPE_AT_ZERO * (-(x * x)).exp())


@erf.bound
def erf_of_balls(x: Ball) -> tuple[Ball, Callable[[Ball], list[Ball]]]:
    slope = (-(x * x)).exp() * x.precision.constant(SLOPE_AT_ZERO).rounded(2 * ULPS["div"])
    return x.through(np.vectorize(math.erf, [float]), ULPS["erf"]), lambda g: [g * slope]
