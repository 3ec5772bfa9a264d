import mpmath
import numpy as np

from tapelaws.ops.kit import ULPS, Ball, Tensor, elementwise, op


@op(samples=elementwise().but(hazards=["magnitudes"]), meaning=lambda x: (1 + mpmath.tanh(x / 2)) / 2)
def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return 1 / (1 + (-x).exp())


@sigmoid.derivative  # Through the body it would be NaN at -100.
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * (y * (1 - y))."""
    return g * (y * (1 - y))


@sigmoid.bound  # Through the body it would say nothing once exp(-x) nears an overflow.
def sigmoid_of_balls(x: Ball) -> Ball:
    ulps = ULPS["exp"] + ULPS["div"] + 1
    y = x.settled().rounded(2).through(lambda x: np.exp(-np.logaddexp(0, -x)), ulps)
    if not (storage := x.precision.storage):
        return y
    # The exponential and the sum may round too. If the exponential overflows, the result is zero.
    return y.widened(y.size * np.where(x.low < -np.log(storage.largest), 1, 2 * storage.unit))
