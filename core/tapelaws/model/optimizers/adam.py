from dataclasses import replace
from typing import Any

import mpmath
import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.optimizers.bounded_step import BoundedStep
from tapelaws.model.optimizers.parts import MOMENTS, denominator, moments, true_averages
from tapelaws.model.optimizers.record import Buffers, Options, optimizer
from tapelaws.model.tensors import Array

_DEFAULTS = {**MOMENTS, "amsgrad": False, "bias_correction": True, "maximum_of_corrected": False}


@optimizer(
    "Adam",
    defaults={**_DEFAULTS, "decoupled_weight_decay": False},
    dialects={"flodl": {}, "optax": {"maximum_of_corrected": True}, "mlx": {"bias_correction": False}},
    buffers=("m", "v"),
    extra={"amsgrad": "maximum"},
)
def adam(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Adam keeps averages m of g and v of g * g, and descends along m / (sqrt(v) + eps), with each average
    corrected for its start at zero. Its weight decay joins the gradient."""
    m, v, c1, c2 = moments(g, kept, t, o)
    if not o.bias_correction:
        c1 = c2 = 1.0
    if o.amsgrad:
        if o.maximum_of_corrected:
            v, c2 = v * (1 / c2), 1.0
        maximum = kept.get("maximum", np.zeros_like(v))
        v = kept["maximum"] = np.where(maximum > v, maximum, v)
    return p - (m / denominator(v, c2, o)) * (lr / c1)


@adam.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    b1, b2 = true_averages(g, s, o)
    c1, c2 = (1 - b1**t, 1 - b2**t) if o.bias_correction else (1, 1)
    v = s.v / c2
    if o.amsgrad:
        s.top = max(s.top, v if o.maximum_of_corrected else s.v)
        v = s.top if o.maximum_of_corrected else s.top / c2
    return s.m / c1 / (mpmath.sqrt(v) + o.eps)


@adam.bound
def _(s: BoundedStep) -> Ball:
    m, v, c1, c2 = s.moments()
    if not s.o.bias_correction:
        c1 = c2 = s.number(1)
    if s.o.amsgrad:
        if s.o.maximum_of_corrected:
            v, c2 = v / c2, s.number(1)
        held = s.held("maximum")
        v = s.keep("maximum", v.precision.ball(np.maximum(held.mid, v.mid), np.maximum(held.rad, v.rad)))
    return m / s.denominator(v / c2) * (s.lr / c1)


replace(
    adam,
    title="AdamW",
    statement="AdamW multiplies the parameter by 1 - lr * weight_decay, and then takes Adam's step.",
    defaults={**_DEFAULTS, "weight_decay": 0.01},
    dialects={**adam.dialects, "optax": {**adam.dialects["optax"], "weight_decay": 1e-4}},
    always_decouples=True,
    stored=("weight_decay",),
)
