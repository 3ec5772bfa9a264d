from typing import Any

import numpy as np

from tapelaws.model.balls import ULPS, Ball
from tapelaws.model.optimizers.bounded_step import BoundedStep
from tapelaws.model.optimizers.options import fraction
from tapelaws.model.optimizers.parts import average, power, root, true_root
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.tensors import Array

_IN_OPTAX = {"alpha": 0.9, "eps_inside_root": True, "momentum_after_lr": True}


def _correction(t: int, o: Options) -> float:
    return 1 - power(o.alpha, t) if o.bias_correction and o.alpha < 1 else 1.0


@record(
    "RMSprop",
    lr=1e-2,
    defaults={"alpha": 0.99, "eps": 1e-8, "momentum": 0.0, "centered": False},
    ours=dict.fromkeys(("eps_inside_root", "momentum_after_lr", "nesterov", "bias_correction"), False)
    | {"initial_scale": 0.0},
    dialects={"flodl": {}, "optax": _IN_OPTAX, "mlx": {}, "keras": {**_IN_OPTAX, "lr": 1e-3, "eps": 1e-7}},
    checks={"alpha": fraction},
    buffers=("v", "velocity"),
    values_to_try={"alpha": (0.5, 0.9, 0.0, 1.0), "momentum": (0.5, 0.9, 0.9), "initial_scale": (1.0, 0.1)},
    counts_steps="bias_correction",
    extra={"centered": "mean"},
    stored=("alpha", "eps", "weight_decay", "momentum"),
)
def rmsprop(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """RMSprop divides g by the root of an average of g * g, less the square of g's average if it is
    centered."""
    variance = average(kept, "v", g * g, o.alpha, o.initial_scale) * (1 / _correction(t, o))
    if o.centered:
        mean = average(kept, "mean", g, o.alpha) * (1 / _correction(t, o))
        variance = variance - mean * mean
        variance = np.where(variance < 0, 0, variance)  # The difference can round below zero.
    direction = g / root(variance, o)
    if o.momentum == 0:
        return p - direction * lr
    if o.momentum_after_lr:
        direction, lr = direction * lr, 1.0
    velocity = kept["velocity"] = kept.get("velocity", np.zeros_like(p)) * o.momentum + direction
    return np.asarray(p - (direction + velocity * o.momentum if o.nesterov else velocity) * lr)


@rmsprop.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    """At a fixed learning rate, `momentum_after_lr` makes no difference."""
    s.v = o.alpha * s.v + (1 - o.alpha) * g**2
    s.m = o.alpha * s.m + (1 - o.alpha) * g
    c = 1 - o.alpha**t if o.bias_correction else 1
    v = (s.v + o.initial_scale * o.alpha**t) / c
    direction = g / true_root(max(v - (s.m / c) ** 2, 0) if o.centered else v, o)
    s.velocity = o.momentum * s.velocity + direction
    return direction + o.momentum * s.velocity if o.nesterov else s.velocity


@rmsprop.bound
def _(s: BoundedStep) -> Ball:
    def corrected(x: Ball) -> Ball:
        return x / (1 - s.decayed(s.o.alpha)).settled() if s.o.bias_correction and s.o.alpha < 1 else x

    variance = corrected(s.average("v", s.g * s.g, s.o.alpha, s.o.initial_scale))
    if s.o.centered:
        mean = corrected(s.average("mean", s.g, s.o.alpha))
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
    momentum, direction = s.number(s.o.momentum), direction * s.lr if s.o.momentum_after_lr else direction
    velocity = s.keep("velocity", s.held("velocity") * momentum + direction)
    step = direction + velocity * momentum if s.o.nesterov else velocity
    return step if s.o.momentum_after_lr else step * s.lr
