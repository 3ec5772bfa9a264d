"""The balls around the parameters after each call of an optimizer case, and the scales."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tapelaws.laws.textbook import rate_at, rate_of
from tapelaws.model.balls import ULPS, Ball, Precision
from tapelaws.model.error_models import ErrorModel
from tapelaws.model.optimizer_cases import (
    Call,
    OptimizerCase,
    Rate,
    RuleSpec,
    Schedule,
    Spec,
    leaf_specs,
    options_of,
)
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.optimizers.bounded_step import BoundedStep
from tapelaws.model.optimizers.derived_bound import after_step
from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import Slot, widened_dtype
from tapelaws.reference.parameters import Scaler


@dataclass(frozen=True)
class Member:
    """All that an optimizer knows of one parameter."""

    spec: RuleSpec
    rate: Rate
    factor: float = 1
    position: int = 0
    """In its schedule: all the steps of its optimizer."""
    steps: int = 0
    """The number of its last step, since the last reset."""
    missed: int = 0
    """The steps that a shared count has counted since."""
    kept: dict[str, Any] = field(default_factory=dict)


def spec_of(spec: Spec, k: int) -> RuleSpec:
    """The optimizer that parameter k is routed to."""
    if isinstance(spec, RuleSpec):
        return spec
    if any(one.test != "among" for one in spec.filters):
        raise Unsupported("a bound needs filters that go by name")
    first_accepting = next((i for i, one in enumerate(spec.filters) if k in one.argument), -1)
    return spec_of(spec.children[first_accepting], k)


class _Run:
    def __init__(self, case: OptimizerCase, model: ErrorModel) -> None:
        self.precision = Precision.rounding(case.dtype, rescaled=False, model=model)
        self.of_scalars = self.precision.in_dtype(widened_dtype(case.dtype))
        self.params = [self.precision.given(p) for p in case.params]
        specs = [spec_of(case.spec, k) for k in range(len(case.params))]
        self._options = {id(spec): options_of(spec) for spec in leaf_specs(case.spec)}
        self.members = self.saved = [Member(spec, rate_of(spec, k)) for k, spec in enumerate(specs)]
        self.scaler = Scaler(**{"min_scale": 0, **case.scaler}) if case.scaler else None  # type: ignore[arg-type]

    def perform(self, call: Call) -> None:
        match call.name:
            case "grads":
                self._scaled_step(call.argument)
            case "set_lr":
                self.members = [replace(one, rate=call.argument, factor=1) for one in self.members]
            case "scale_lr":
                self.members = [replace(one, factor=one.factor * call.argument) for one in self.members]
            case "reset":
                self.members = [replace(one, steps=0, missed=0, kept={}) for one in self.members]
            case "snapshot":
                self.saved = self.members
            case "restore":
                self.members = self.saved
            case other if other != "reload":
                raise Unsupported(f"there is no bound for the step {other}")

    def _scaled_step(self, grads: tuple[Slot, ...]) -> None:
        balls = [None if grad is None else self.precision.given(grad) for grad in grads]
        if self.scaler is None:
            return self._step(balls)
        self.scaler.overflowed = not all(np.isfinite(grad).all() for grad in grads if grad is not None)
        if not self.scaler.overflowed:
            self._step([ball and ball / self.scaler.loss_scale for ball in balls])
        return self.scaler.update()

    def _step(self, grads: list[Ball | None]) -> None:
        self.params, members = copy(self.params), []
        for k, (one, grad) in enumerate(zip(self.members, grads, strict=True)):
            options = self._options[id(one.spec)]
            if grad is not None:
                t, kept = one.steps + one.missed + 1, copy(one.kept)
                step = BoundedStep(grad, kept, t, self._rate(one), options, one.missed)
                self.params[k] = after_step(OPTIMIZERS[one.spec.rule], self.params[k], step)
                one = replace(one, steps=t, missed=0, kept=kept)
            elif options.shared_step_count:
                one = replace(one, missed=one.missed + 1)
            members.append(replace(one, position=one.position + 1))
        self.members = members

    def _rate(self, one: Member) -> Ball:
        if not isinstance(one.rate, Schedule):
            return self.of_scalars.constant(one.rate) * self.of_scalars.constant(one.factor)
        # A schedule's terms are of the size of its peak, which is taken to be 1 or the learning rate itself.
        rate = float(rate_at(one.rate, one.position)) * one.factor
        roundings = 2 * ULPS["pow"] + 2 * one.position
        return self.of_scalars.given(rate).widened(roundings * self.precision.unit * max(rate, 1))


def enclosures(case: OptimizerCase, model: ErrorModel) -> tuple[list[list[Ball]], list[float]]:
    with np.errstate(all="ignore"):
        run, params, scales = _Run(case, model), [], []
        for call in case.calls:
            run.perform(call)
            params.append(run.params)
            if run.scaler:
                scales.append(run.scaler.loss_scale)
    return params, scales
