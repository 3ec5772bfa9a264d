"""Faults in clipping, loss scaling and schedules."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference import schedules
from tapelaws.reference.backend import KIT, maker
from tapelaws.reference.parameters import Parameter, Scaler, clip_grad_norm, gradients


def _clip_one_by_one(parameters: Mapping[str, Parameter], max_norm: float) -> float:
    norm = clip_grad_norm(parameters, math.inf)
    for name in parameters:
        clip_grad_norm({name: parameters[name]}, max_norm)
    return norm


mutant("clipped_one_by_one", caught_by="optimizer.clip", fault="Each gradient is clipped by its own norm.")(
    replace(KIT, clip_grad_norm=_clip_one_by_one)
)


@mutant("overflow_keeps_the_count", caught_by="scaler.scale")
class OverflowKeepsTheCount(Scaler):
    """An overflow does not restart the count of clean steps."""

    def update(self) -> None:
        count, overflowed = self.clean_steps, self.overflowed
        super().update()
        self.clean_steps = count if overflowed else self.clean_steps


@mutant("skip_touches_the_buffers", caught_by="scaler.skip_leaves_no_trace")
class SkipTouchesTheBuffers(Scaler):
    """The test for overflow comes after the buffers are updated, and spares only the parameters."""

    def step(self, optimizer: Any) -> None:
        super().step(optimizer)
        if self.overflowed:
            values = {name: parameter.value for name, parameter in optimizer.parameters.items()}
            optimizer.apply_gradients(gradients(optimizer.parameters))
            for name, value in values.items():
                optimizer.parameters[name].value = value


@mutant("unscaled_before_the_refusal", caught_by="scaler.refused_step")
class UnscaledBeforeTheRefusal(Scaler):
    """The gradients stay unscaled when the optimizer refuses the step."""

    def step(self, optimizer: Any) -> None:
        try:
            super().step(optimizer)
        except Refusal:
            for name, grad in gradients(optimizer.parameters).items():
                optimizer.parameters[name].grad = self.unscaled(grad)
            raise


@mutant("unscaled_by_division", caught_by="scaler.unscales")
class UnscaledByDivision(Scaler):
    """Gradients are divided by the scale, and not multiplied by its reciprocal."""

    def unscaled(self, grad: Array) -> Array:
        return np.asarray(grad / self.loss_scale)


def wrong_schedule(schedule: str, name: str, law: str, make: Callable[..., Any], fault: str) -> None:
    kit = replace(KIT, schedules={**KIT.schedules, schedule: make})
    mutant(name, caught_by=f"schedule.{law}", fault=f"`{schedule}`: {fault}")(kit)


def _cosine_by_platform(s: int, start: float, steps: int, end: float) -> float:
    steps = max(steps, 1)
    return end + (0.5 * (1 + math.cos(math.pi * min(s, steps) / steps))) * (start - end)


def _cosine_of_any_length(s: int, start: float, steps: int, end: float) -> float:
    return schedules.cosine_decay(s, start, steps, end) if steps else math.nan


def _warmup_from_zero(s: int, then: schedules.Schedule, target: float, steps: int) -> float:
    return target * (s / steps) if s < steps else then(s - steps)


class _TiesImprove(schedules.Plateau):
    def observe(self, metric: float) -> float:
        if metric == self.best:
            self.wait = 0
            return self.lr
        return super().observe(metric)


wrong_schedule("cosine_decay", "platform_cosine", "bits", maker(_cosine_by_platform), "libm's cosine.")
wrong_schedule("cosine_decay", "zero_over_zero", "textbook", maker(_cosine_of_any_length), "0 / 0.")
wrong_schedule("warmup", "warmup_from_zero", "textbook", maker(_warmup_from_zero), "It starts at 0.")
wrong_schedule("Plateau", "ties_improve", "plateau", _TiesImprove, "A tie counts as an improvement.")
