"""Faults in what one step computes. Most have shipped in some framework."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from tapelaws.model.optimizers.parts import decayed
from tapelaws.model.optimizers.record import Buffers, Options
from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.fma import fma
from tapelaws.reference.optimizers import Grads, Optimizer, Parameters

Changes: TypeAlias = Callable[[Options], Mapping[str, Any]]


def with_changes(changes: Changes, only_in: str | None = None) -> type[Optimizer]:
    """Takes the right step from wrong numbers. `changes` is given the options and p, g, kept, t and lr as
    attributes, and gives those to replace."""

    class Faulty(Optimizer):
        def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
            s = Options(**vars(o), p=p, g=g, kept=kept, t=t, lr=lr)
            vars(s).update(changes(s) if only_in in (None, self.rule.name) else {})
            return super().new_value(s.p, s.g, kept, s.t, s.lr, s)

    return Faulty


def wrong_step(optimizer: str, name: str, fault: str, changes: Changes) -> None:
    mutant(name, caught_by=f"rule.{optimizer}", fault=fault)(with_changes(changes, optimizer))


def eps_before_correction(s: Options) -> dict[str, float]:
    return {"eps": s.eps / math.sqrt(1 - s.betas[1] ** s.t)}


def decay_without_lr(s: Options) -> dict[str, Any]:
    return {"p": s.p * (1 - s.weight_decay), "weight_decay": 0}


def _forgetting(s: Options) -> dict[str, Any]:
    if s.amsgrad and "v" in s.kept:
        s.kept["maximum"] = s.kept["v"]
    return {}


wrong_step("sgd", "first_velocity_dampened", "So it is in every dialect.", lambda s: {"dampen_first": True})
wrong_step("adam", "eps_before_correction", "eps is too large in the first steps.", eps_before_correction)
wrong_step("adam", "amsgrad_forgets", "The maximum is of the last two v, and not of all.", _forgetting)
wrong_step("adamw", "decay_without_lr", "The learning rate does not scale the decay.", decay_without_lr)
wrong_step(
    "rmsprop", "eps_always_outside", "So it is in every dialect.", lambda s: {"eps_inside_root": False}
)
wrong_step("adagrad", "decay_outside_the_sum", "It is decoupled.", lambda s: {"decoupled_weight_decay": True})
wrong_step("radam", "rectified_a_step_late", "Step 6 counts as step 5.", lambda s: {"t": s.t - (s.t == 6)})
wrong_step(
    "nadam", "momentum_not_scheduled", "No dialect has the schedule.", lambda s: {"momentum_schedule": False}
)
wrong_step("adadelta", "rho_reversed", "rho is taken for 1 - rho.", lambda s: {"rho": 1 - s.rho})
wrong_step("adamax", "maximum_never_fades", "The second beta is 1.", lambda s: {"betas": (s.betas[0], 1.0)})
wrong_step("lion", "betas_swapped", "Each beta does the other's work.", lambda s: {"betas": s.betas[::-1]})
wrong_step("adafactor", "update_never_clipped", "d is ignored.", lambda s: {"d": math.inf})
wrong_step(
    "muon",
    "fan_in_for_fan_out",
    "The shape's factor is that of the transpose.",
    lambda s: {"inputs_first": not s.inputs_first},
)
mutant("squares_summed_in_order", caught_by="rule.matrix_edges", fault="A step's sums are `strict`.")(
    with_changes(
        lambda s: {"sum": lambda x, axes: np.expand_dims(Arithmetic("strict").sum(x, axes), tuple(axes))}
    )
)
mutant("maximize_flips_the_decay", caught_by="rule.textbook", fault="The decay joins g before g is negated.")(
    with_changes(
        lambda s: {"weight_decay": -s.weight_decay} if s.maximize and not s.decoupled_weight_decay else {}
    )
)


@mutant("fused_descent", caught_by="rule.descent")
class FusedDescent(Optimizer):
    """Plain SGD fuses its multiply and subtract."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        if self.rule.name != "sgd" or o.momentum:
            return super().new_value(p, g, kept, t, lr, o)
        p, g = map(np.asarray, decayed(p, g, lr, o))
        return fma(np.full_like(g, -lr), g, p)


@mutant("variance_not_clamped", caught_by="rule.centered_stays_finite")
class VarianceNotClamped(Optimizer):
    """Centered RMSprop takes the root of a variance that has rounded below zero."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        value = super().new_value(p, g, kept, t, lr, o)
        return np.where(kept["v"] < kept["mean"] * kept["mean"], np.nan, value) if "mean" in kept else value


@mutant("empty_last_skips_all", caught_by="rule.edges")
class EmptyLastSkipsAll(Optimizer):
    """If the last gradient has no elements, no parameter is updated."""

    def update(self, grads: Grads, known: Parameters) -> None:
        super().update({} if grads and [*grads.values()][-1].size == 0 else grads, known)
