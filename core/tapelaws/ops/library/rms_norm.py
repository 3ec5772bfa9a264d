import numpy as np

from tapelaws.ops.kit import Tensor, op, rows, shapes


@op(
    samples=rows(1, fields={"eps": (None, None, 1e-3, 0.25, 1e-12, 0.0)}),
    meaning=lambda x, weight, eps: x * weight / (np.sum(x**2, -1, keepdims=True) / len(weight) + eps) ** 0.5,
    shape=shapes.normalized,
)
def rms_norm(x: Tensor, weight: Tensor, *, eps: float = 1e-6) -> Tensor:
    """In each row, (x * r) * weight, with r = 1 / √(mean(x * x) + eps)."""
    return x * (1 / ((x * x).mean(-1, keepdims=True) + eps).sqrt()) * weight
