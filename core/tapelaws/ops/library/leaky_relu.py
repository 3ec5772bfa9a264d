from tapelaws.ops.kit import Ball, Bounded, Tensor, elementwise, op


@op(
    samples=elementwise(fields={"slope": (None, 0.2, 0.0, 2.0, -0.5)}),
    meaning=lambda x, slope: max(x, 0) + slope * min(x, 0),
)
def leaky_relu(x: Tensor, *, slope: float = 0.01) -> Tensor:
    """x above zero, and otherwise x * slope."""
    return (x > 0).where(x, x * slope)


@leaky_relu.derivative
def _(g: Tensor, y: Tensor, x: Tensor, slope: float) -> Tensor:
    """g above zero, and otherwise g * slope."""
    return (x > 0).where(g, g * slope)


@leaky_relu.bound
def _(x: Ball, slope: float) -> Bounded:
    factor = x.precision.constant(slope)
    return x.by_side(0, x * factor, x), lambda g: [x.by_side(0, g * factor, g).only_where(g.is_bounded)]
