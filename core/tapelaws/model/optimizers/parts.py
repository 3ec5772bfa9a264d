"""What several optimizers compute alike: to the bit, and as published."""

import math
from typing import Any

import mpmath
import numpy as np

from tapelaws.model.optimizers.record import Buffers, Options
from tapelaws.model.tensors import Array

MOMENTS = {"betas": (0.9, 0.999), "eps": 1e-8}


def power(base: float, exponent: int) -> float:
    """By squaring, from the exponent's lowest bit up."""
    result = 1.0
    while exponent:
        if exponent % 2:
            result = result * base
        base, exponent = base * base, exponent // 2
    return result


def decayed(p: Array, g: Array, lr: float, o: Options) -> tuple[Array, Array]:
    """What every optimizer does first. Weight decay either shrinks the parameter, or joins the gradient."""
    if o.maximize:
        g = -g
    if o.weight_decay == 0:
        return p, g
    return (p * (1 - lr * o.weight_decay), g) if o.decoupled_weight_decay else (p, g + p * o.weight_decay)


def average(kept: Buffers, name: str, x: Array, decay: float) -> Array:
    kept[name] = kept.get(name, np.zeros_like(x)) * decay + x * (1 - decay)
    return kept[name]


def root(x: Array, o: Options) -> Array:
    return np.asarray(np.sqrt(x + o.eps) if o.eps_inside_root else np.sqrt(x) + o.eps)


def moments(g: Array, kept: Buffers, t: int, o: Options) -> tuple[Array, Array, float, float]:
    """The two averages, and what each must be divided by to undo its start at zero."""
    b1, b2 = o.betas
    return average(kept, "m", g, b1), average(kept, "v", g * g, b2), 1 - power(b1, t), 1 - power(b2, t)


def denominator(v: Array, correction: float, o: Options) -> Array:
    return np.asarray(np.sqrt(v) * (1 / math.sqrt(correction)) + o.eps)


def true_root(x: Any, o: Options) -> Any:
    return mpmath.sqrt(x + o.eps) if o.eps_inside_root else mpmath.sqrt(x) + o.eps


def true_averages(g: Any, s: Options, o: Options) -> tuple[Any, Any]:
    """Returns the two betas."""
    b1, b2 = map(mpmath.mpf, o.betas)
    s.m, s.v = b1 * s.m + (1 - b1) * g, b2 * s.v + (1 - b2) * g**2
    return b1, b2
