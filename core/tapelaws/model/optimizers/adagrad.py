from typing import Any

import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.optimizers.bounded_step import BoundedStep
from tapelaws.model.optimizers.parts import root, true_root
from tapelaws.model.optimizers.record import Buffers, Options, record
from tapelaws.model.tensors import Array

_IN_OPTAX = {"eps": 1e-7, "initial_accumulator_value": 0.1, "eps_inside_root": True}


@record(
    "Adagrad",
    lr=1e-2,
    defaults={"eps": 1e-10, "lr_decay": 0.0, "initial_accumulator_value": 0.0},
    ours={"eps_inside_root": False},
    dialects={"flodl": {}, "optax": _IN_OPTAX, "mlx": {"eps": 1e-8}, "keras": {**_IN_OPTAX, "lr": 1e-3}},
    buffers=("sum",),
    stored=("eps", "weight_decay", "lr_decay"),
    values_to_try={"lr_decay": (0.5, 0.01), "initial_accumulator_value": (1.0, 0.1, 0.0)},
    has_group_table=False,
)
def adagrad(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Adagrad divides g by the root of the sum of g * g, at a learning rate of lr / (1 + (t - 1) *
    lr_decay)."""
    kept["sum"] = kept.get("sum", np.full_like(p, o.initial_accumulator_value)) + g * g
    return np.asarray(p - (g / root(kept["sum"], o)) * (lr / (1 + (t - 1) * o.lr_decay)))


@adagrad.textbook
def _(g: Any, t: int, s: Options, o: Options) -> Any:
    s.v += g**2
    return g / true_root(o.initial_accumulator_value + s.v, o) / (1 + (t - 1) * o.lr_decay)


@adagrad.bound
def _(s: BoundedStep) -> Ball:
    total = s.keep("sum", s.held("sum", s.o.initial_accumulator_value) + s.g * s.g)
    return s.g / s.root(total) * (s.lr / (s.number(s.o.lr_decay) * (s.t - 1) + 1))
