import mpmath

from tapelaws.ops.kit import ULPS, Ball, Bounded, Tensor, elementwise, op, widest


@op(samples=elementwise(), meaning=lambda x: mpmath.power(x, -1))
def reciprocal(x: Tensor) -> Tensor:
    """1 / x."""
    return 1 / x


@reciprocal.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """-((g * y) * y)."""
    return -((g * y) * y)


@reciprocal.bound
def _(x: Ball) -> Bounded:
    y = x.power(-1)

    def vjp(g: Ball) -> list[Ball]:
        # In 16 bits, each grouping overflows and underflows in places of its own.
        others = (g * (y * y), g / (x * x)) if x.precision.storage else ()
        return [-widest(g * y * y, *others).if_regroupable(g, y, y)]

    return x.precision.given(1) / x, vjp


@op(samples=elementwise(positive=True), meaning=lambda x: mpmath.power(x, -0.5))
def rsqrt(x: Tensor) -> Tensor:
    """1 / √x."""
    return 1 / x.sqrt()


@rsqrt.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * (-0.5 * (y / x))."""
    return g * (-0.5 * (y / x))


@rsqrt.bound
def _(x: Ball) -> Bounded:
    """The slope may be a power of x or of y."""
    y = (x.precision.given(1) / x.root()).only_where(x.low > 0)

    def vjp(g: Ball) -> list[Ball]:
        sent = g * (y * y * y) * -0.5
        if x.precision.storage:  # The half may come before g, and underflow.
            sent = widest(sent, g * (y / x * -0.5))
        return [sent.rounded(2 * ULPS["pow"]).if_regroupable(g, y, y, y)]

    return y, vjp
