"""The elementary functions. docs/specification.md has the steps that fix their bits in float64."""

import mpmath

from tapelaws.ops.kit import ULPS, Ball, Bounded, Shape, Tensor, elementwise, primitive, unsigned

ANYWHERE = elementwise().but(hazards=["magnitudes"], cases=60)


@primitive(samples=ANYWHERE.but(domain=unsigned, hazards=["magnitudes", "zeros"]), meaning=mpmath.sqrt)
def sqrt(x: Shape) -> Shape:
    """√x, correctly rounded. It keeps -0.0, and is NaN below that."""
    return x


@sqrt.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g / (y + y)."""
    return g / (y + y)


@sqrt.bound
def _(x: Ball) -> Bounded:
    y = x.root().only_where(x.mid >= x.rad)
    return y, lambda g: [(g / (y * 2)).rounded(2 * ULPS["pow"])]  # The slope may be pow(x, -0.5) / 2.


@primitive(samples=ANYWHERE, meaning=mpmath.exp)
def exp(x: Shape) -> Shape:
    """e^x: correctly rounded in float32, and within 1 ulp in float64."""
    return x


@exp.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * y."""
    return g * y


@exp.bound
def _(x: Ball) -> Bounded:
    y = x.exp()
    return y, lambda g: [(g * y).rounded(4)]  # As 2^(x log2 e), it sends g y ln 2 log2 e.


@primitive(samples=ANYWHERE.but(domain=unsigned), meaning=mpmath.log)
def log(x: Shape) -> Shape:
    """ln x: correctly rounded in float32, and within 1 ulp in float64."""
    return x


@log.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g / x."""
    return g / x


@log.bound
def _(x: Ball) -> Bounded:
    return x.log(), lambda g: [(g / x).rounded(4)]  # As log2(x) ln 2, it sends g ln 2 / (x ln 2).


@primitive(samples=ANYWHERE, meaning=mpmath.tanh)
def tanh(x: Shape) -> Shape:
    """tanh x: correctly rounded in float32, and within 1 ulp in float64."""
    return x


@tanh.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * (1 - y * y)."""
    return g * (1 - y * y)


@tanh.bound
def _(x: Ball) -> Bounded:
    y = x.tanh()
    return y, lambda g: [(g * tanh_slope(y)).stored().stored()]  # As g / cosh(x)², it has more steps.


def tanh_slope(y: Ball) -> Ball:
    return (1 - y * y).rounded(4)  # As in `exp`.
