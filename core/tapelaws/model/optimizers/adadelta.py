from typing import Any

import mpmath
import numpy as np

from tapelaws.model.optimizers.options import fraction
from tapelaws.model.optimizers.parts import average
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.tensors import Array


@record(
    "Adadelta",
    lr=1.0,
    defaults={"rho": 0.9, "eps": 1e-6},
    dialects={"optax": {}, "mlx": {}, "keras": {"lr": 1e-3, "rho": 0.95, "eps": 1e-7}},
    checks={"rho": fraction},
    buffers=("v", "w"),
    counts_steps=False,
    values_to_try={"rho": (0.5, 0.95, 0.0, 1.0)},
    telling_values={"eps": (0.1, 0.1, 1.0, 1e-3)},
)
def adadelta(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Adadelta keeps averages v of g * g and w of its own steps' squares, and descends along
    g * sqrt((w + eps) / (v + eps))."""
    v, w = average(kept, "v", g * g, o.rho), kept.get("w", np.zeros_like(g))
    delta: Array = (np.sqrt(w + o.eps) / np.sqrt(v + o.eps)) * g
    average(kept, "w", delta * delta, o.rho)
    return p - delta * lr


@adadelta.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    s.v = o.rho * s.v + (1 - o.rho) * g**2
    delta = g * mpmath.sqrt((s.m + o.eps) / (s.v + o.eps))
    s.m = o.rho * s.m + (1 - o.rho) * delta**2
    return delta
