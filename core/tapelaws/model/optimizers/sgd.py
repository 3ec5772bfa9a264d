from typing import Any

import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.optimizers.bounded_step import BoundedStep
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.tensors import Array


@record(
    "SGD",
    defaults={"momentum": 0.0, "dampening": 0.0, "nesterov": False},
    ours={"dampen_first": False, "momentum_after_lr": False},
    dialects={
        "flodl": {},
        "optax": {},
        "mlx": {"dampen_first": True},
        "keras": {"lr": 1e-2, "momentum_after_lr": True},
    },
    buffers=("velocity",),
    counts_steps=False,
    stored=("weight_decay",),
    values_to_try={"momentum": (0.5, 0.9, 0.9), "dampening": (0.5, 0.1)},
    in_training={"momentum": 0.9},
)
def sgd(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """SGD keeps velocity * momentum + g * (1 - dampening), and descends along that, or with Nesterov along g
    + velocity * momentum."""
    if o.momentum == 0:
        return p - g * lr
    if o.momentum_after_lr:
        g, lr = g * lr, 1.0
    if "velocity" in kept:
        kept["velocity"] = kept["velocity"] * o.momentum + g * (1 - o.dampening)
    else:
        kept["velocity"] = g * (1 - o.dampening) if o.dampen_first else g
    direction = g + kept["velocity"] * o.momentum if o.nesterov else kept["velocity"]
    return np.asarray(p - direction * lr)


@sgd.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    """At a fixed learning rate, `momentum_after_lr` makes no difference."""
    if o.momentum == 0:
        return g
    s.velocity = o.momentum * s.velocity + (1 - o.dampening if t > 1 or o.dampen_first else 1) * g
    return g + o.momentum * s.velocity if o.nesterov else s.velocity


@sgd.bound
def _(s: BoundedStep) -> Ball:
    """Weight decay may shrink the parameter first, and Nesterov's two terms may be subtracted in turn."""
    if s.o.momentum == 0:
        return (s.g * s.lr).in_terms(3 if s.o.weight_decay else 1)
    g, lr = (s.g * s.lr, s.number(1)) if s.o.momentum_after_lr else (s.g, s.lr)
    momentum, taken = s.number(s.o.momentum), g * (1 - s.number(s.o.dampening))
    first = taken if s.o.dampen_first else g
    velocity = s.keep("velocity", s.held("velocity") * momentum + taken if "velocity" in s.kept else first)
    return ((g + velocity * momentum) * lr).in_terms(2) if s.o.nesterov else velocity * lr
