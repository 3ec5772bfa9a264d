import mpmath
import numpy as np

from tapelaws.ops.kit import ULPS, Ball, Bounded, Tensor, elementwise, op
from tapelaws.ops.library.sigmoid import sigmoid_of_balls


@op(samples=elementwise(), meaning=lambda x: mpmath.log(1 + mpmath.exp(x)))
def softplus(x: Tensor) -> Tensor:
    """relu(x) + log1p(exp(-|x|)), with no threshold."""
    return x.relu() + (-abs(x)).exp().log1p()


@softplus.derivative  # Through the body it would be 0 at zero.
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * sigmoid(x)."""
    return g * x.sigmoid()


@softplus.bound
def _(x: Ball) -> Bounded:
    """The slope may be exp(x - y). That takes in the error of y, until y is x itself."""
    y = x.settled().rounded(2).through(lambda x: np.logaddexp(0, x), ULPS["exp"] + ULPS["log"] + 1)
    y = y.as_a_logarithm()
    unit = x.precision.unit
    if storage := x.precision.storage:  # As max(x, 0) + log1p(exp(-|x|)), it has three steps.
        y, unit = y.stored().stored(), storage.unit
    lost = np.clip(x.high, 0, -np.log(unit or 1)) * unit
    if storage:  # x - y is rounded too.
        lost = lost + storage.unit * abs(x.mid - y.mid) * np.exp(x.mid - y.mid)
    return y, lambda g: [g * sigmoid_of_balls(x).widened(lost)]
