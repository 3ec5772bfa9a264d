import mpmath
import numpy as np

from tapelaws.ops.kit import Ball, Bounded, Tensor, op, shapes
from tapelaws.ops.library.softmax import exponentials, softmax, through_maximum


@op(
    samples=softmax.samples,
    meaning=lambda x: np.frompyfunc(mpmath.log, 1, 1)(softmax.meaning(x)),  # type: ignore[misc]
    shape=shapes.rows,
)
def log_softmax(x: Tensor) -> Tensor:
    """In each row, z - log(sum(exp(z))), with z = x - max(x)."""
    if not x.size:
        return x
    z = x - x.max(-1, keepdims=True)
    return z - z.exp().sum(-1, keepdims=True).log()


@log_softmax.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g - exp(y) * sum(g), summed in each row."""
    return g - y.exp() * g.sum(-1, keepdims=True) if x.size else g


@log_softmax.bound
def _(x: Ball) -> Bounded:
    y, probabilities = log_probabilities(x)
    return y, lambda g: [through_maximum(g - probabilities * g.sum([-1]), g, x)]


def log_probabilities(x: Ball) -> tuple[Ball, Ball]:
    """And the probabilities, which may be the exponentials of those."""
    z, e = exponentials(x)
    total = e.sum([-1], shares_no_factor=True)
    y, is_masked = z - total.log(), (e.mass == 0) & total.is_bounded
    return x.where(is_masked, y), e.zeros().where(is_masked, y.exp().hull(e / total))
