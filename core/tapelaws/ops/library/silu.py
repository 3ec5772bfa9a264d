import mpmath

from tapelaws.ops.kit import Tensor, elementwise, op


@op(samples=elementwise(), meaning=lambda x: x / (1 + mpmath.exp(-x)))
def silu(x: Tensor) -> Tensor:
    """x * sigmoid(x)."""
    return x * x.sigmoid()
