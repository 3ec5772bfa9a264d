"""Schedules: their learning rates, and when they are asked."""

import math
from dataclasses import replace

import mpmath

from tapelaws.laws.expect import expect
from tapelaws.laws.readings import expect_after, expect_reading, numbered, steps_of, with_calls
from tapelaws.laws.registry import law
from tapelaws.laws.steps import the_optimizer
from tapelaws.laws.textbook import rate_at
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import Call, OptimizerCase
from tapelaws.strategies import runs


@law("schedule.textbook", given=runs.schedules())
def textbook(backend: Backend, case: OptimizerCase) -> None:
    """Each schedule is within 1e-14 of its formula at every step, on both sides of every boundary, and with
    phases of no length."""
    for step, seen in enumerate(backend.run(case).inspections):
        with mpmath.workprec(100):
            right = float(rate_at(the_optimizer(case).options["lr"], step))
        expect(
            abs(seen.lr - right) <= 1e-14, f"the learning rate of step {step} is {seen.lr!r}, not {right!r}"
        )


@law("schedule.drives_the_step", given=runs.scheduled_runs(), examples=40)
def drives_the_step(backend: Backend, case: OptimizerCase) -> None:
    """Step number s, counted from 0, runs at the learning rate that the schedule gives for s."""
    spec, calls = the_optimizer(case), []
    for rate, step in zip(spec.options["lr"].arguments["rates"], case.calls, strict=False):
        calls += [Call("set_lr", rate), step]
    by_set_lr = backend.run(with_calls(case, calls, spec=replace(spec, options={**spec.options, "lr": 0.0})))
    expect_after(backend.run(case), -1, numbered("parameter", by_set_lr.params[-1]))


@law("schedule.once_a_step", given=runs.scheduled_runs(preflights=True), examples=40)
def once_a_step(backend: Backend, case: OptimizerCase) -> None:
    """Once it has been given to the optimizers, a schedule is called once for each step after step 0: however
    deep it sits, however many share it, and however often `preflight` runs."""
    inspections = backend.run(case).inspections
    for step, (call, _) in enumerate(steps_of(case)):
        calls = inspections[call].schedule_calls - inspections[0].schedule_calls
        expect_reading(call, "the number of later calls of the schedule", calls, step)


@law("schedule.plateau", given=runs.plateaus())
def plateau(backend: Backend, case: OptimizerCase) -> None:
    """After `patience` observations in a row that are not strictly below the best, a plateau multiplies the
    learning rate by `factor`, down to `min_lr`, and starts to wait again."""
    assert case.plateau
    result, lr, best, waited = backend.run(case), case.plateau["lr"], math.inf, 0
    for number, call in enumerate(case.calls):
        best, waited = (call.argument, 0) if call.argument < best else (best, waited + 1)
        if waited >= max(case.plateau["patience"], 1):
            lr, waited = max(lr * case.plateau["factor"], case.plateau["min_lr"]), 0
        expect_after(result, number, {"lr": lr})
