"""Loss scaling: which steps are taken, with which gradients, and how the scale moves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tapelaws.laws.readings import expect_after, leaving_out, numbered, readings, steps_of, with_calls
from tapelaws.laws.registry import law
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import Call, OptimizerCase, OptimizerResult
from tapelaws.strategies import invalid_calls, runs


def unscaled_steps(case: OptimizerCase, result: OptimizerResult) -> Iterator[tuple[int, list[Any] | None]]:
    """Each step's gradients times 1 / scale, or None if any element of those is not finite."""
    assert result.scales
    for call, grads in steps_of(case):
        unscaled = [g if g is None else np.asarray(g * (1 / result.scales[call - 1])) for g in grads]
        yield call, unscaled if all(g is None or np.isfinite(g).all() for g in unscaled) else None


@law("scaler.scale", given=runs.scaled_runs(), examples=60)
def the_scale_moves(backend: Backend, case: OptimizerCase) -> None:
    """An overflow multiplies the scale by `backoff`, down to `min_scale`, and `interval` clean steps in a row
    multiply it by `growth`. A step with no gradient is clean."""
    assert case.scaler
    result, scale, clean = backend.run(case), case.scaler["scale"], 0
    for call, unscaled in unscaled_steps(case, result):
        clean += 1
        if unscaled is None:
            scale, clean = max(scale * case.scaler["backoff"], case.scaler.get("min_scale", 0)), 0
        elif clean == case.scaler["interval"]:
            scale, clean = scale * case.scaler["growth"], 0
        expect_after(result, call, {"the scale": scale, "the scaler's clean steps": clean})


@law("scaler.skip_leaves_no_trace", given=runs.scaled_runs(), examples=60)
def a_skip_leaves_no_trace(backend: Backend, case: OptimizerCase) -> None:
    """A step that overflows changes no gradient, and nothing in the optimizer or its parameters."""
    result = backend.run(case)
    for call, unscaled in unscaled_steps(case, result):
        if unscaled is None:
            given = numbered("gradient", case.calls[call].argument)
            expect_after(result, call, leaving_out(readings(result, call - 1), "the scale") | given)


@law("scaler.unscales", given=runs.scaled_runs(), examples=60)
def the_clean_steps_are_taken(backend: Backend, case: OptimizerCase) -> None:
    """A run with a scaler ends like the run without it that takes only the clean steps, with each gradient
    multiplied by 1 / scale."""
    result = backend.run(case)
    clean = [Call("grads", unscaled) for _, unscaled in unscaled_steps(case, result) if unscaled is not None]
    plain = backend.run(with_calls(case, [runs.LOOK, *clean], scaler=None))
    expect_after(result, -1, leaving_out(readings(plain, -1), "gradient"))


@law("scaler.refused_step", given=invalid_calls.failing_under_a_scaler(), examples=25)
def a_refused_step_is_not_unscaled(backend: Backend, case: OptimizerCase) -> None:
    """If the optimizer refuses the step, the gradients stay scaled and nothing else changes, so that the step
    can be tried again."""
    result = backend.run(case)
    given = numbered("gradient", case.calls[-1].argument.argument)
    expect_after(result, -1, readings(result, -2) | given)
