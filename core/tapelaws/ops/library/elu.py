import mpmath

from tapelaws.ops.kit import Ball, Bounded, Tensor, elementwise, op


@op(
    samples=elementwise(fields={"alpha": (None, 0.5, 1.7)}),
    meaning=lambda x, alpha: max(x, 0) + alpha * (mpmath.exp(min(x, 0)) - 1),
)
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    """x above zero, and otherwise alpha * expm1(x)."""
    return (x > 0).where(x, alpha * x.expm1())


@elu.derivative
def _(g: Tensor, y: Tensor, x: Tensor, alpha: float) -> Tensor:
    """g above zero, and otherwise g * (alpha * exp(x))."""
    is_on = x > 0
    return is_on.where(g, g * (alpha * is_on.where(0, x).exp()))  # An overflow would reach the second order.


@elu.bound
def _(x: Ball, alpha: float) -> Bounded:
    """It may be alpha (e^x - 1), and its slope may be y + alpha."""
    factor = x.precision.constant(alpha)
    below = (x.exp() - 1).stored().stored() * factor  # As an expm1, it may have more steps.
    return x.by_side(0, below, x), lambda g: [x.by_side(0, g * (below + factor), g).only_where(g.is_bounded)]
