from typing import Any

import numpy as np

from tapelaws.model.balls import ULPS, Ball
from tapelaws.model.optimizers.bounded_step import BoundedStep
from tapelaws.model.optimizers.parts import average, root, true_root
from tapelaws.model.optimizers.record import Buffers, Options, optimizer
from tapelaws.model.tensors import Array


@optimizer(
    "RMSprop",
    lr=1e-2,
    defaults={"alpha": 0.99, "eps": 1e-8, "momentum": 0.0, "centered": False}
    | {"eps_inside_root": False, "momentum_after_lr": False},
    dialects={
        "flodl": {},
        "optax": {"alpha": 0.9, "eps_inside_root": True, "momentum_after_lr": True},
        "mlx": {},
    },
    buffers=("v", "velocity"),
    values_to_try={"alpha": (0.5, 0.9, 0.0, 1.0)},
    counts_steps=False,
    extra={"centered": "mean"},
    stored=("alpha", "eps", "weight_decay", "momentum"),
)
def rmsprop(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """RMSprop divides g by the root of an average of g * g, less the square of g's average if it is
    centered."""
    variance = average(kept, "v", g * g, o.alpha)
    if o.centered:
        mean = average(kept, "mean", g, o.alpha)
        variance = variance - mean * mean
        variance = np.where(variance < 0, 0, variance)  # The difference can round below zero.
    direction = g / root(variance, o)
    if o.momentum == 0:
        return p - direction * lr
    before, after = (lr, 1.0) if o.momentum_after_lr else (1.0, lr)
    kept["velocity"] = kept.get("velocity", np.zeros_like(p)) * o.momentum + direction * before
    return p - kept["velocity"] * after


@rmsprop.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    """At a fixed learning rate, it makes no difference whether the momentum comes before the learning rate or
    after."""
    s.v = o.alpha * s.v + (1 - o.alpha) * g**2
    s.m = o.alpha * s.m + (1 - o.alpha) * g
    s.velocity = o.momentum * s.velocity + g / true_root(s.v - s.m**2 if o.centered else s.v, o)
    return s.velocity


@rmsprop.bound
def _(s: BoundedStep) -> Ball:
    variance = s.average("v", s.g * s.g, s.o.alpha)
    if s.o.centered:
        mean = s.average("mean", s.g, s.o.alpha)
        variance = variance - mean * mean
    # The true variance is never below zero, however its ball lies.
    low, high = (
        s.root(variance.precision.given(np.maximum(variance.mid + sign * variance.rad, 0)))
        for sign in (-1, 1)
    )
    reciprocal = variance.precision.between(1 / (low.mid - low.rad), 1 / high.size).rounded(2 * ULPS["div"])
    direction = (s.g * reciprocal).only_where(variance.is_bounded & (low.mid > low.rad))
    if s.o.momentum == 0:
        return direction * s.lr
    carried = s.held("velocity") * s.number(s.o.momentum)
    if s.o.momentum_after_lr:
        return s.keep("velocity", carried + direction * s.lr)
    return s.keep("velocity", carried + direction) * s.lr
