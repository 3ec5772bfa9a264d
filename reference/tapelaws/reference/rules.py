"""One step of each optimizer rule on one parameter.

A Python float is a float64, computed once and rounded to the tensor's dtype where it meets the tensor.
Every NumPy operator is then one rounding a cell.

`p` is the parameter, `g` its gradient and `o` the options. `t` counts this parameter's steps, this one
included.
"""

import math
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.reference.scalars import power, real_power

Buffers: TypeAlias = dict[str, Array]
"""A rule replaces the entries that it changes. An absent buffer counts as zeros."""
Options: TypeAlias = SimpleNamespace
Rule: TypeAlias = Callable[[Array, Array, Buffers, int, float, Options], Array]


def decayed(p: Array, g: Array, lr: float, o: Options) -> tuple[Array, Array]:
    """What every rule does first. Weight decay either shrinks the parameter, or joins the gradient."""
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


def sgd(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    if o.momentum == 0:
        return p - g * lr
    if "velocity" in kept:
        kept["velocity"] = kept["velocity"] * o.momentum + g * (1 - o.dampening)
    else:
        kept["velocity"] = g * (1 - o.dampening) if o.dampen_first else g
    direction = g + kept["velocity"] * o.momentum if o.nesterov else kept["velocity"]
    return np.asarray(p - direction * lr)


def rmsprop(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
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


def adagrad(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    kept["sum"] = kept.get("sum", np.full_like(p, o.initial_accumulator_value)) + g * g
    return np.asarray(p - (g / root(kept["sum"], o)) * (lr / (1 + (t - 1) * o.lr_decay)))


def moments(g: Array, kept: Buffers, t: int, o: Options) -> tuple[Array, Array, float, float]:
    """The two averages, and what each must be divided by to undo its start at zero."""
    b1, b2 = o.betas
    return average(kept, "m", g, b1), average(kept, "v", g * g, b2), 1 - power(b1, t), 1 - power(b2, t)


def denominator(v: Array, correction: float, o: Options) -> Array:
    return np.asarray(np.sqrt(v) * (1 / math.sqrt(correction)) + o.eps)


def adam(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    m, v, c1, c2 = moments(g, kept, t, o)
    if not o.bias_correction:
        c1 = c2 = 1.0
    if o.amsgrad:
        if o.maximum_of_corrected:
            v, c2 = v * (1 / c2), 1.0
        maximum = kept.get("maximum", np.zeros_like(v))
        v = kept["maximum"] = np.where(maximum > v, maximum, v)
    return p - (m / denominator(v, c2, o)) * (lr / c1)


def radam(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """`rho` is how many steps v in effect averages, and tends to `limit`. Up to 5, v is not trusted."""
    m, v, c1, c2 = moments(g, kept, t, o)
    limit = 2 / (1 - o.betas[1]) - 1
    rho = limit - 2 * t * power(o.betas[1], t) / c2
    if not rho > 5:
        return p - m * (lr / c1)
    size = lr / c1 * math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    if o.eps_after_correction:
        return p - (m / denominator(v, c2, o)) * size
    return p - (m / denominator(v, 1.0, o)) * (size * math.sqrt(c2))


def nadam_momentum(t: int, o: Options) -> float:
    b1: float = o.betas[0]
    return b1 * (1 - 0.5 * real_power(0.96, t * o.momentum_decay)) if o.momentum_schedule else b1


def nadam_product(t: int, o: Options) -> float:
    """The momenta of steps 1 to t, multiplied in that order. So the step count is all that must be kept."""
    product = 1.0
    for step in range(1, t + 1):
        product = product * nadam_momentum(step, o)
    return product


def nadam(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    m, v, _, c2 = moments(g, kept, t, o)
    now, following, product = nadam_momentum(t, o), nadam_momentum(t + 1, o), nadam_product(t, o)
    ahead = m * (following / (1 - product * following)) + g * ((1 - now) / (1 - product))
    return p - (ahead / denominator(v, c2, o)) * lr


RULES: Mapping[str, Rule] = {
    "sgd": sgd,
    "adam": adam,
    "adamw": adam,
    "rmsprop": rmsprop,
    "adagrad": adagrad,
    "radam": radam,
    "nadam": nadam,
}
