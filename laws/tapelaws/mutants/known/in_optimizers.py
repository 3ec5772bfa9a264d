"""Faults 16 to 27, and 47, in optimizers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tapelaws.model.optimizers import BUILT_IN, OPTIMIZERS
from tapelaws.model.optimizers.parts import average, decayed
from tapelaws.model.optimizers.record import Buffers, Options
from tapelaws.model.tensors import Array
from tapelaws.mutants import optimizers, scaling, steps
from tapelaws.mutants.known.kinds import kind
from tapelaws.mutants.steps import with_changes
from tapelaws.reference.backend import KIT
from tapelaws.reference.optimizers import Member, Optimizer
from tapelaws.reference.parameters import Parameter, Scaler
from tapelaws.reference.routing import MultiOptimizer

OF_OPTIMIZER = "rule.{}"


def only_in(rule: str, faulty: Callable[..., Optimizer]) -> Any:
    def make(name: str, *rest: Any, **options: Any) -> Optimizer:
        return (faulty if name == rule else Optimizer)(name, *rest, **options)

    return replace(KIT, optimizer=make)


@kind(16, "eps placement", [name for name in BUILT_IN if "eps" in OPTIMIZERS[name].defaults], OF_OPTIMIZER)
def eps_placement(rule: str) -> Any:
    """eps is added on the other side of the bias correction, of the root, or of a maximum."""

    def moved(s: Options) -> dict[str, Any]:
        flags = vars(s).keys() & {"eps_inside_root", "eps_after_correction", "eps_after_maximum", "eps_added"}
        return {flag: not getattr(s, flag) for flag in flags} or steps.eps_before_correction(s)

    class OutsideTheRoots(Optimizer):
        def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
            p, g = decayed(p, g, lr, o)
            delta = (
                (np.sqrt(kept.get("w", 0 * g)) + o.eps)
                / (np.sqrt(average(kept, "v", g * g, o.rho)) + o.eps)
                * g
            )
            average(kept, "w", delta * delta, o.rho)
            return np.asarray(p - delta * lr)

    return only_in(rule, OutsideTheRoots) if rule == "adadelta" else with_changes(moved, rule)


@kind(
    17,
    "shared step count",
    ["sgd", *(name for name in BUILT_IN if OPTIMIZERS[name].counts_steps)],
    OF_OPTIMIZER,
)
def shared_step_count(rule: str) -> Any:
    """A parameter that had no gradient at first is taken to be at the optimizer's step."""

    class NotTheFirstStep(Optimizer):
        def update_one(self, parameter: Parameter, grad: Array, member: Member) -> Member:
            late = self.step_count > 1 and not member.buffers
            member = replace(member, buffers={"velocity": np.zeros_like(grad)}) if late else member
            return super().update_one(parameter, grad, member)

    return only_in(rule, NotTheFirstStep if rule == "sgd" else optimizers.SharedStepCount)


@kind(18, "empty parameter", BUILT_IN, OF_OPTIMIZER)
def empty_parameter(rule: str) -> Any:
    """If the last parameter has no elements, none is updated."""
    return only_in(rule, steps.EmptyLastSkipsAll)


@kind(19, "strided gradient", BUILT_IN, OF_OPTIMIZER)
def strided_gradient(rule: str) -> Any:
    """A gradient is read in the order of its memory, as if that were row-major."""
    return with_changes(lambda s: {"g": np.ravel(s.g, "K").reshape(s.g.shape)}, rule)


@kind(20, "decay without the learning rate", BUILT_IN, OF_OPTIMIZER)
def decay_without_the_rate(rule: str) -> Any:
    """Weight decay multiplies the parameter by 1 - decay, whatever the learning rate."""
    return with_changes(steps.decay_without_lr, rule)


@kind(21, "decay in the wrong place", BUILT_IN, OF_OPTIMIZER)
def decay_in_the_wrong_place(rule: str) -> Any:
    """Decay that should join the gradient is applied beside it, or the other way round."""
    return with_changes(lambda s: {"decoupled_weight_decay": not s.decoupled_weight_decay}, rule)


@kind(22, "cancelled variance", ["rmsprop"], OF_OPTIMIZER)
def cancelled_variance(rule: str) -> Any:
    """Centered RMSprop takes the root of a variance that has rounded below zero."""
    return steps.VarianceNotClamped


@kind(23, "scaler skip", BUILT_IN, "optimizer.scaler")
def scaler_skip(rule: str) -> Any:
    """A step that is skipped for an overflow still changes the buffers."""

    class Faulty(scaling.SkipTouchesTheBuffers):
        def step(self, optimizer: Any) -> None:
            is_here = isinstance(optimizer, Optimizer) and optimizer.rule.name == rule
            return super().step(optimizer) if is_here else Scaler.step(self, optimizer)

    return Faulty


@kind(24, "routed learning rate", BUILT_IN, "optimizer.routing")
def routed_rate(rule: str) -> Any:
    """A new learning rate does not reach an optimizer that is not the first."""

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


@kind(26, "schedule on resume", BUILT_IN, "optimizer.resume")
def schedule_on_resume(rule: str) -> Any:
    """A loaded schedule stands one step before where it was."""
    return only_in(rule, optimizers.PositionSavedOneShort)


@kind(27, "aliased state", BUILT_IN, "optimizer.snapshots")
def aliased_state(rule: str) -> Any:
    """Restoring keeps the snapshot's own buffers, and later steps write into them."""
    return only_in(rule, optimizers.SnapshotAliased)


_MOMENTA = {"m", "velocity"}


@kind(
    47,
    "momentum left out",
    [name for name in BUILT_IN if _MOMENTA & {*OPTIMIZERS[name].buffers}],
    OF_OPTIMIZER,
)
def momentum_left_out(rule: str) -> Any:
    """The step is made of the gradient, where it should be made of the momentum."""

    def forgetting(s: Options) -> dict[str, Any]:
        s.kept.update({name: np.zeros_like(s.kept[name]) for name in _MOMENTA & s.kept.keys()})
        return {}

    return with_changes(forgetting, rule)
