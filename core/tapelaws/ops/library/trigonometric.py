"""sin and cos. An argument of any size is reduced exactly."""

import mpmath
import numpy as np

from tapelaws.ops.kit import Shape, Tensor, primitive
from tapelaws.ops.library.elementary import ANYWHERE


@primitive(samples=ANYWHERE, meaning=mpmath.sin)
def sin(x: Shape) -> Shape:
    """sin x: correctly rounded in float32, and within 1 ulp in float64."""
    return x


@primitive(samples=ANYWHERE, meaning=mpmath.cos)
def cos(x: Shape) -> Shape:
    """cos x: correctly rounded in float32, and within 1 ulp in float64."""
    return x


@sin.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * cos(x)."""
    return g * x.cos()


@cos.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * -sin(x)."""
    return g * -x.sin()


sin.bound(lambda x: x.wave(np.sin))
cos.bound(lambda x: x.wave(np.cos))
