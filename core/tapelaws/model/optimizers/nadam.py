from typing import Any

import mpmath

from tapelaws.model.balls import ULPS, Ball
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


def nadam_momentum(t: int, o: Options) -> float:
    b1: float = o.betas[0]
    return b1 * (1 - 0.5 * o.real_power(0.96, t * o.momentum_decay)) if o.momentum_schedule else b1


def nadam_product(t: int, o: Options) -> float:
    """The momenta of steps 1 to t, multiplied in that order. So the step count is all that must be kept."""
    product = 1.0
    for step in range(1, t + 1):
        product = product * nadam_momentum(step, o)
    return product


@record(
    "NAdam",
    lr=2e-3,
    defaults={**MOMENTS, "decoupled_weight_decay": False, "momentum_decay": 4e-3},
    ours={"momentum_schedule": True, "eps_root": 0.0},
    dialects={
        "flodl": {"momentum_schedule": False},
        "optax": {"momentum_schedule": False},
        "keras": {"lr": 1e-3, "eps": 1e-7, "momentum_decay": 1.0},
    },
    buffers=("m", "v"),
    stored=("beta1", "beta2", "eps", "weight_decay"),
    values_to_try={**EPS_ROOTS, "momentum_decay": (1.0, 0.1, 0.0)},
    has_group_table=False,
)
def nadam(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """NAdam takes Adam's step along a blend of m and g that looks one step ahead."""
    m, v, _, c2 = moments(g, kept, t, o)
    now, following, product = nadam_momentum(t, o), nadam_momentum(t + 1, o), nadam_product(t, o)
    ahead = m * (following / (1 - product * following)) + g * ((1 - now) / (1 - product))
    return p - (ahead / denominator(v, c2, o)) * lr


@nadam.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    b1, b2 = true_averages(g, s, o)

    def momentum(step: int) -> Any:
        return b1 * (1 - mpmath.mpf(0.96) ** (step * o.momentum_decay) / 2) if o.momentum_schedule else b1

    now, then = momentum(t), momentum(t + 1)
    s.product *= now
    m = then * s.m / (1 - s.product * then) + (1 - now) * g / (1 - s.product)
    return m / true_denominator(s.v / (1 - b2**t), o)


@nadam.bound
def _(s: BoundedStep) -> Ball:
    def momentum(t: int) -> Ball:
        falling = s.number(0.96 ** (t * s.o.momentum_decay)).rounded(2 * ULPS["pow"] + t * s.o.momentum_decay)
        return s.number(s.o.betas[0]) * (1 - falling * 0.5 if s.o.momentum_schedule else 1)

    m, v, _, c2 = s.moments()
    now, following = momentum(s.t), momentum(s.t + 1)
    product = s.kept["product"] * now if "product" in s.kept else now
    for missed in range(s.t - s.missed, s.t):
        product = product * momentum(missed)
    product = s.keep("product", product).rounded(2 * ULPS["exp"])
    ahead = m * (following / (1 - product * following)) + s.g * ((1 - now) / (1 - product))
    # PyTorch subtracts the two terms in turn.
    return (ahead.rounded(2 * ULPS["div"]) / s.denominator(v, c2) * s.lr).in_terms(2)
