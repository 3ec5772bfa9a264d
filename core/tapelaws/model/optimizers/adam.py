import math
from dataclasses import replace
from typing import Any

import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.optimizers.bounded_step import BoundedStep
from tapelaws.model.optimizers.parts import (
    EPS_ROOTS,
    MOMENTS,
    denominator,
    moments,
    true_averages,
    true_denominator,
)
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.tensors import Array

_OURS = {
    "bias_correction": True,
    "maximum_of_corrected": False,
    "eps_before_correction": False,
    "eps_root": 0.0,
}


@record(
    "Adam",
    defaults={**MOMENTS, "amsgrad": False, "decoupled_weight_decay": False},
    ours=_OURS,
    dialects={
        "flodl": {},
        "optax": {"maximum_of_corrected": True},
        "mlx": {"bias_correction": False},
        "keras": {"eps": 1e-7, "eps_before_correction": True},
    },
    buffers=("m", "v"),
    extra={"amsgrad": "maximum"},
    values_to_try=EPS_ROOTS,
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
    if o.eps_before_correction:
        return p - (m / denominator(v, 1.0, o)) * (lr / c1 * math.sqrt(c2))
    return p - (m / denominator(v, c2, o)) * (lr / c1)


@adam.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    b1, b2 = true_averages(g, s, o)
    c1, c2 = (1 - b1**t, 1 - b2**t) if o.bias_correction else (1, 1)
    v = s.v / c2
    if o.amsgrad:
        s.top = max(s.top, v if o.maximum_of_corrected else s.v)
        v, c2 = (s.top, 1) if o.maximum_of_corrected else (s.top / c2, c2)
    return s.m / c1 / true_denominator(v, o, c2 if o.eps_before_correction else 1)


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
    if s.o.eps_before_correction:
        return m / s.denominator(v) * (s.lr / c1 * c2.root())
    return m / s.denominator(v, c2) * (s.lr / c1)


replace(
    adam,
    title="AdamW",
    statement="AdamW multiplies the parameter by 1 - lr * weight_decay, and then takes Adam's step.",
    defaults={**MOMENTS, "amsgrad": False, "weight_decay": 0.01},
    ours=_OURS,
    dialects={
        **adam.dialects,
        "optax": {**adam.dialects["optax"], "weight_decay": 1e-4},
        "keras": {**adam.dialects["keras"], "weight_decay": 4e-3},
    },
    always_decouples=True,
    stored=("weight_decay",),
)
