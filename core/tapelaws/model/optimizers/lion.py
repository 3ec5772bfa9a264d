from typing import Any

import mpmath
import numpy as np

from tapelaws.model.optimizers.parts import average
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.tensors import Array

BETAS = (0.9, 0.99)


@record(
    "Lion",
    lr=1e-4,
    defaults={"betas": BETAS},
    ours={"decoupled_weight_decay": True},
    dialects={"optax": {"weight_decay": 1e-3}, "mlx": {}, "keras": {"lr": 1e-3}},
    buffers=("m",),
    counts_steps=False,
    in_training={"betas": BETAS},
    # Under its defaults, the sign is the gradient's for the first ten steps or so.
    telling_values={"betas": ((0.9, 0.5), (0.75, 0.5), (0.9, 0.8))},
    shapes_to_try=((17,), (3, 5), (33,), ()),
)
def lion(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Lion descends along the sign of a blend of m and g by the first beta, and then averages g into m by
    the second."""
    b1, b2 = o.betas
    direction: Array = np.sign(kept.get("m", np.zeros_like(g)) * b1 + g * (1 - b1))
    average(kept, "m", g, b2)
    return p - direction * lr


@lion.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    b1, b2 = o.betas
    blend, s.m = b1 * s.m + (1 - b1) * g, b2 * s.m + (1 - b2) * g
    return mpmath.sign(blend)
