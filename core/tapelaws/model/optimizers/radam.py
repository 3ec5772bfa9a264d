import math
from functools import partial
from typing import Any

import mpmath
import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.optimizers.bounded_step import BoundedStep
from tapelaws.model.optimizers.parts import (
    EPS_ROOTS,
    MOMENTS,
    denominator,
    moments,
    power,
    true_averages,
    true_denominator,
)
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.ranges import number
from tapelaws.model.tensors import Array


@record(
    "RAdam",
    defaults={**MOMENTS, "decoupled_weight_decay": False},
    ours={"eps_after_correction": False, "eps_root": 0.0, "threshold": 5.0},
    checks={"threshold": partial(number, least=4)},
    values_to_try={**EPS_ROOTS, "threshold": (4.25, 6.5)},
    dialects={"flodl": {"eps_after_correction": True}, "optax": {"eps_after_correction": True}},
    buffers=("m", "v"),
    stored=("beta1", "beta2", "eps", "weight_decay"),
    has_group_table=False,
    calls_to_try=14,
)
def radam(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """RAdam descends along the corrected m alone until rho exceeds 5, and then takes Adam's step, rectified.
    `rho` is how many steps v in effect averages, and tends to `limit`."""
    m, v, c1, c2 = moments(g, kept, t, o)
    limit = 2 / (1 - o.betas[1]) - 1
    rho = limit - 2 * t * power(o.betas[1], t) / c2
    if not rho > o.threshold:
        return p - m * (lr / c1)
    size = lr / c1 * math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    if o.eps_after_correction:
        return p - (m / denominator(v, c2, o)) * size
    return p - (m / denominator(v, 1.0, o)) * (size * math.sqrt(c2))


@radam.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    b1, b2 = true_averages(g, s, o)
    m, c2 = s.m / (1 - b1**t), 1 - b2**t
    limit = 2 / (1 - b2) - 1
    rho = limit - 2 * t * b2**t / c2
    if rho <= o.threshold:
        return m
    m *= mpmath.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    return m / true_denominator(s.v / c2, o, 1 if o.eps_after_correction else c2)


@radam.bound
def _(s: BoundedStep) -> Ball:
    """Which branch is right depends on the true rho. Only the size of the step may feel its rounding."""
    m, v, c1, c2 = s.moments()
    limit = s.number(2) / (1 - s.number(s.o.betas[1])) - 1
    rho = limit - s.decayed(s.o.betas[1]) * (2 * s.t) / c2
    if rho.mid <= s.o.threshold:
        return m * (s.lr / c1)
    squared = (rho - 4) / (limit - 4) * ((rho - 2) / (limit - 2)) * (limit / rho)
    rectifier = squared.root().only_where(np.asarray(rho.mid - rho.rad > 4))
    scaled = m / s.denominator(v, c2) if s.o.eps_after_correction else m / s.denominator(v) * c2.root()
    return scaled * (s.lr / c1) * rectifier
