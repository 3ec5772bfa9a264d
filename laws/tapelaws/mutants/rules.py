"""Faults in what one step computes. Most have shipped in some framework."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference import rules
from tapelaws.reference.fma import fma
from tapelaws.reference.optimizers import Grads, Optimizer, Parameters
from tapelaws.reference.rules import Buffers, Options


def faulty_rule(name: str, *, rule: str, caught_by: str) -> Callable[[rules.Rule], rules.Rule]:
    """Registers a function that stands in for the whole step of `rule`, its weight decay included."""

    def register(step: rules.Rule) -> rules.Rule:
        class Faulty(Optimizer):
            def new_value(self, *arguments: Any) -> Array:
                return step(*arguments) if self.rule.name == rule else super().new_value(*arguments)

        mutant(name, caught_by=caught_by, fault=step.__doc__ or "")(Faulty)
        return step

    return register


def honest(
    rule: rules.Rule, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options, **changes: Any
) -> Array:
    """The right step, under changed options."""
    o = SimpleNamespace(**{**vars(o), **changes})
    p, g = rules.decayed(p, g, lr, o)
    return rule(p, g, kept, t, lr, o)


@faulty_rule("fused_descent", rule="sgd", caught_by="rule.descent")
def fused_descent(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Plain SGD fuses its multiply and subtract."""
    p, g = map(np.asarray, rules.decayed(p, g, lr, o))
    return rules.sgd(p, g, kept, t, lr, o) if o.momentum else fma(np.full_like(g, -lr), g, p)


@faulty_rule("first_velocity_dampened", rule="sgd", caught_by="rule.sgd")
def first_velocity_dampened(*step: Any) -> Array:
    """SGD dampens its first velocity in every dialect."""
    return honest(rules.sgd, *step, dampen_first=True)


@faulty_rule("eps_before_correction", rule="adam", caught_by="rule.adam")
def eps_before_correction(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Adam adds eps before it corrects v, which makes eps much larger in the first steps."""
    return honest(rules.adam, p, g, kept, t, lr, o, eps=o.eps / math.sqrt(1 - o.betas[1] ** t))


@faulty_rule("amsgrad_forgets", rule="adam", caught_by="rule.adam")
def amsgrad_forgets(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """amsgrad takes the maximum of the last two v, and not of all."""
    if o.amsgrad and "v" in kept:
        kept["maximum"] = kept["v"]
    return honest(rules.adam, p, g, kept, t, lr, o)


@faulty_rule("decay_without_lr", rule="adamw", caught_by="rule.adamw")
def decay_without_lr(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """AdamW's decay is not scaled by the rate."""
    return honest(rules.adam, p * (1 - o.weight_decay), g, kept, t, lr, o, weight_decay=0)


@faulty_rule("eps_always_outside", rule="rmsprop", caught_by="rule.rmsprop")
def eps_always_outside(*step: Any) -> Array:
    """RMSprop adds eps outside the root in every dialect."""
    return honest(rules.rmsprop, *step, eps_inside_root=False)


@faulty_rule("variance_not_clamped", rule="rmsprop", caught_by="rule.centered_stays_finite")
def variance_not_clamped(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Centered RMSprop takes the root of a variance that has rounded below zero."""
    value = honest(rules.rmsprop, p, g, kept, t, lr, o)
    return np.where(kept["v"] < kept["mean"] * kept["mean"], np.nan, value) if o.centered else value


@faulty_rule("decay_outside_the_sum", rule="adagrad", caught_by="rule.adagrad")
def decay_outside_the_sum(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """Adagrad's weight decay does not join the gradient, so it is neither summed nor divided."""
    return honest(rules.adagrad, p, g, kept, t, lr, o, decoupled_weight_decay=True)


@faulty_rule("rectified_a_step_late", rule="radam", caught_by="rule.radam")
def rectified_a_step_late(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
    """RAdam's sixth step, often its first rectified one, is worked out as a fifth."""
    return honest(rules.radam, p, g, kept, 5 if t == 6 else t, lr, o)


@faulty_rule("momentum_not_scheduled", rule="nadam", caught_by="rule.nadam")
def momentum_not_scheduled(*step: Any) -> Array:
    """NAdam has no momentum schedule in any dialect."""
    return honest(rules.nadam, *step, momentum_schedule=False)


@mutant("maximize_flips_the_decay", caught_by="rule.textbook")
class MaximizeFlipsTheDecay(Optimizer):
    """`maximize` negates the gradient after the weight decay has joined it."""

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        flips = o.maximize and not o.decoupled_weight_decay
        changes = {"weight_decay": -o.weight_decay} if flips else {}
        return honest(rules.RULES[self.rule.name], p, g, kept, t, lr, o, **changes)


@mutant("empty_last_skips_all", caught_by="rule.edges")
class EmptyLastSkipsAll(Optimizer):
    """If the last gradient has no cells, no parameter is updated."""

    def update(self, grads: Grads, known: Parameters) -> None:
        super().update({} if grads and [*grads.values()][-1].size == 0 else grads, known)
