"""Faults 16 to 27, in optimizers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tapelaws.model.rules import RULES
from tapelaws.model.tensors import Array
from tapelaws.mutants import optimizers, scaling
from tapelaws.mutants.known.kinds import kind
from tapelaws.mutants.rules import EmptyLastSkipsAll, honest, variance_not_clamped
from tapelaws.reference import rules
from tapelaws.reference.backend import KIT
from tapelaws.reference.optimizers import Member, Optimizer
from tapelaws.reference.parameters import Parameter, Scaler
from tapelaws.reference.routing import MultiOptimizer
from tapelaws.reference.rules import Buffers, Options

OF_RULE = "rule.{}"


def only_in(rule: str, faulty: Callable[..., Optimizer]) -> Any:
    return replace(
        KIT,
        optimizer=lambda name, *rest, **options: (faulty if name == rule else Optimizer)(
            name, *rest, **options
        ),
    )


def with_step(rule: str, step: rules.Rule) -> Any:
    class Faulty(Optimizer):
        def new_value(self, *arguments: Any) -> Array:
            return step(*arguments)

    return only_in(rule, Faulty)


@kind(16, "eps placement", [rule for rule in RULES if rule != "sgd"], OF_RULE)
def eps_placement(rule: str) -> Any:
    """eps is added on the other side of the bias correction, or of the root."""

    def step(p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        if flag := next(
            (name for name in ("eps_inside_root", "eps_after_correction") if hasattr(o, name)), None
        ):
            return honest(rules.RULES[rule], p, g, kept, t, lr, o, **{flag: not getattr(o, flag)})
        return honest(rules.RULES[rule], p, g, kept, t, lr, o, eps=o.eps / math.sqrt(1 - o.betas[1] ** t))

    return with_step(rule, step)


@kind(17, "shared step count", [rule for rule in RULES if rule != "rmsprop"], OF_RULE)
def shared_step_count(rule: str) -> Any:
    """A parameter that had no gradient at first is taken to be at the optimizer's step."""

    class NotTheFirstStep(Optimizer):
        def update_one(self, parameter: Parameter, grad: Array, member: Member) -> Member:
            late = self.step_count > 1 and not member.buffers
            return super().update_one(
                parameter,
                grad,
                replace(member, buffers={"velocity": np.zeros_like(grad)}) if late else member,
            )

    return only_in(rule, NotTheFirstStep if rule == "sgd" else optimizers.SharedStepCount)


@kind(18, "empty parameter", RULES, OF_RULE)
def empty_parameter(rule: str) -> Any:
    """If the last parameter has no cells, none is updated."""
    return only_in(rule, EmptyLastSkipsAll)


@kind(19, "strided gradient", RULES, OF_RULE)
def strided_gradient(rule: str) -> Any:
    """A gradient is read in the order of its memory, as if that were row-major."""
    return with_step(
        rule, lambda p, g, *rest: honest(rules.RULES[rule], p, np.ravel(g, "K").reshape(g.shape), *rest)
    )


@kind(20, "decay without the rate", RULES, OF_RULE)
def decay_without_the_rate(rule: str) -> Any:
    """Weight decay multiplies the parameter by 1 - decay, whatever the rate."""
    return with_step(
        rule,
        lambda p, *rest: honest(rules.RULES[rule], p * (1 - rest[-1].weight_decay), *rest, weight_decay=0),
    )


@kind(21, "decay in the wrong place", RULES, OF_RULE)
def decay_in_the_wrong_place(rule: str) -> Any:
    """Decay that should join the gradient is applied beside it, or the other way round."""
    return with_step(
        rule,
        lambda *step: honest(
            rules.RULES[rule], *step, decoupled_weight_decay=not step[-1].decoupled_weight_decay
        ),
    )


@kind(22, "cancelled variance", ["rmsprop"], OF_RULE)
def cancelled_variance(rule: str) -> Any:
    """Centered RMSprop takes the root of a variance that has rounded below zero."""
    return with_step(rule, variance_not_clamped)


@kind(23, "scaler skip", RULES, "optimizer.scaler")
def scaler_skip(rule: str) -> Any:
    """A step that is skipped for an overflow still changes the buffers."""

    class Faulty(scaling.SkipTouchesTheBuffers):
        def step(self, optimizer: Any) -> None:
            is_here = isinstance(optimizer, Optimizer) and optimizer.rule.name == rule
            return super().step(optimizer) if is_here else Scaler.step(self, optimizer)

    return Faulty


@kind(24, "routed rate", RULES, "optimizer.routing")
def routed_rate(rule: str) -> Any:
    """A new rate does not reach an optimizer that is not the first."""

    class Faulty(MultiOptimizer):
        def set_lr(self, lr: float) -> None:
            for place, leaf in enumerate(self.leaves()):
                if place == 0 or leaf.rule.name != rule:
                    leaf.set_lr(lr)

    return Faulty


@kind(25, "schedule boundary", ["cosine_decay", "linear_schedule"], "optimizer.schedules")
def schedule_boundary(name: str) -> Any:
    """A decay of no length divides zero by zero."""

    def make(**settings: Any) -> Callable[[int], float]:
        schedule = KIT.schedules[name](**settings)
        return lambda step: float(schedule(step) + 0 * (step / settings["steps"]))

    return replace(KIT, schedules={**KIT.schedules, name: make})


@kind(26, "schedule on resume", RULES, "optimizer.resume")
def schedule_on_resume(rule: str) -> Any:
    """A loaded schedule stands one step before where it was."""
    return only_in(rule, optimizers.PositionSavedOneShort)


@kind(27, "aliased state", RULES, "optimizer.snapshots")
def aliased_state(rule: str) -> Any:
    """Restoring keeps the snapshot's own buffers, and later steps write into them."""
    return only_in(rule, optimizers.SnapshotAliased)
