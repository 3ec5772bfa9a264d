from typing import Any

import numpy as np

from tapelaws.model.optimizers.parts import MOMENTS, average, power
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.tensors import Array


@record(
    "Adamax",
    lr=2e-3,
    defaults=MOMENTS,
    ours={"bias_correction": True, "eps_after_maximum": False, "lr_decay": 0.0},
    dialects={
        "optax": {},
        "mlx": {"bias_correction": False, "eps_after_maximum": True},
        "keras": {"lr": 1e-3, "eps": 1e-7, "eps_after_maximum": True},
    },
    buffers=("m", "maximum"),
    values_to_try={"lr_decay": (0.5, 0.01)},
)
def adamax(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Adamax divides Adam's corrected m by the largest |g| + eps so far, where each has faded by the second
    beta in every step since."""
    (b1, b2), (before, after) = o.betas, (0.0, o.eps) if o.eps_after_maximum else (o.eps, 0.0)
    m = average(kept, "m", g, b1)
    kept["maximum"] = np.maximum(kept.get("maximum", np.zeros_like(g)) * b2, abs(g) + before)
    size = lr / (1 + (t - 1) * o.lr_decay) / (1 - power(b1, t) if o.bias_correction else 1.0)
    moved: Array = p - (m / (kept["maximum"] + after)) * size
    return moved


@adamax.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    b1, b2 = o.betas
    s.m = b1 * s.m + (1 - b1) * g
    s.top = max(b2 * s.top, abs(g) if o.eps_after_maximum else abs(g) + o.eps)
    m = s.m / (1 - b1**t) if o.bias_correction else s.m
    return m / (s.top + o.eps if o.eps_after_maximum else s.top) / (1 + (t - 1) * o.lr_decay)
