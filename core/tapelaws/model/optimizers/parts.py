"""What several optimizers compute alike: to the bit, and as published."""

import math
from typing import Any

import mpmath
import numpy as np

from tapelaws.model.optimizers.record import Buffers, OptimizerRecord, Options
from tapelaws.model.tensors import Array

MOMENTS = {"betas": (0.9, 0.999), "eps": 1e-8}
EPS_ROOTS = {"eps_root": (0.1, 1e-3)}


def power(base: float, exponent: int) -> float:
    """By squaring, from the exponent's lowest bit up."""
    result = 1.0
    while exponent:
        if exponent % 2:
            result = result * base
        base, exponent = base * base, exponent // 2
    return result


def shrunk(p: Array, lr: float, o: Options) -> Array:
    """After the weight decay, if that is decoupled."""
    if o.weight_decay == 0 or not o.decoupled_weight_decay:
        return p
    factor: float = 1 - (o.weight_decay if o.decay_without_lr else lr * o.weight_decay)
    return p * factor


def decayed(p: Array, g: Array, lr: float, o: Options) -> tuple[Array, Array]:
    """What every optimizer does first. Weight decay either shrinks the parameter, or joins the gradient."""
    if o.maximize:
        g = -g
    if o.weight_decay != 0 and not o.decoupled_weight_decay:
        g = g + p * o.weight_decay
    return shrunk(p, lr, o), g


def stepped(rule: OptimizerRecord, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    smaller, g = (p, g) if rule.is_users else decayed(p, g, lr, o)
    return rule.step(p if rule.decays_itself else smaller, g, kept, t, lr, o)


def average(kept: Buffers, name: str, x: Array, decay: float, fresh: float = 0) -> Array:
    kept[name] = kept.get(name, np.full_like(x, fresh)) * decay + x * (1 - decay)
    return kept[name]


def root(x: Array, o: Options) -> Array:
    return np.asarray(np.sqrt(x + o.eps) if o.eps_inside_root else np.sqrt(x) + o.eps)


def moments(g: Array, kept: Buffers, t: int, o: Options) -> tuple[Array, Array, float, float]:
    """The two averages, and what each must be divided by to undo its start at zero."""
    b1, b2 = o.betas
    return average(kept, "m", g, b1), average(kept, "v", g * g, b2), 1 - power(b1, t), 1 - power(b2, t)


def denominator(v: Array, correction: float, o: Options) -> Array:
    return np.asarray(np.sqrt(v + o.eps_root * correction) * (1 / math.sqrt(correction)) + o.eps)


def true_root(x: Any, o: Options) -> Any:
    return mpmath.sqrt(x + o.eps) if o.eps_inside_root else mpmath.sqrt(x) + o.eps


def true_denominator(v: Any, o: Options, correction: Any = 1) -> Any:
    """Of a corrected v. Given the `correction`, eps is added as if that were still to come."""
    return (mpmath.sqrt(v * correction + o.eps_root) + o.eps) / mpmath.sqrt(correction)


def true_averages(g: Any, s: Options, o: Options) -> tuple[Any, Any]:
    """Returns the two betas."""
    b1, b2 = map(mpmath.mpf, o.betas)
    s.m, s.v = b1 * s.m + (1 - b1) * g, b2 * s.v + (1 - b2) * g**2
    return b1, b2
