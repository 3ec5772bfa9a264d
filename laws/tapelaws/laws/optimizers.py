"""What holds of every optimizer, whatever its step computes."""

import math
from dataclasses import replace

import numpy as np

from tapelaws.laws.readings import (
    expect_after,
    expect_reading,
    expect_same_run,
    numbered,
    readings,
    steps_of,
    with_calls,
)
from tapelaws.laws.registry import law
from tapelaws.laws.steps import the_optimizer
from tapelaws.laws.sums import fold, tree
from tapelaws.laws.textbook import rate_of
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import Call, OptimizerCase
from tapelaws.model.states import OptimizerState, leaves
from tapelaws.strategies import runs
from tapelaws.strategies.optimizer_builder import group_rates
from tapelaws.strategies.recipes import mapped


def stored_rates(state: OptimizerState) -> list[float]:
    """The learning rate of each group in the tree. An optimizer without groups counts as one."""
    return [rate for leaf in leaves(state) for rate in [group.lr for group in leaf.groups] or [leaf.lr]]


@law("optimizer.no_gradient", given=runs.with_own_counts(), examples=60)
def no_gradient_no_change(backend: Backend, case: OptimizerCase) -> None:
    """A parameter without a gradient is left wholly alone: its value, its buffers and its own step count."""
    result = backend.run(case)
    for call, grads in steps_of(case):
        idle = tuple(f"parameter {k}" for k, grad in enumerate(grads) if grad is None)
        before = readings(result, call - 1)
        expect_after(result, call, {what: was for what, was in before.items() if what.endswith(idle)})


@law("optimizer.independent", given=runs.with_own_counts(), examples=60)
def parameters_are_independent(backend: Backend, case: OptimizerCase) -> None:
    """Each parameter ends where it would alone, at its group's learning rate, taking only the steps in which
    it has a gradient. So each has a step count of its own, unless `shared_step_count` is on."""
    spec, result = the_optimizer(case), backend.run(case)
    for k, param in enumerate(case.params):
        ungrouped = replace(spec, groups=None, options={**spec.options, "lr": rate_of(spec, k)})
        steps = [Call("grads", (grads[k],)) for _, grads in steps_of(case) if grads[k] is not None]
        alone = with_calls(case, [runs.LOOK, *steps], spec=ungrouped, params=(param,))
        [value] = backend.run(alone).params[-1]
        expect_after(result, -1, {f"parameter {k}": value})


@law("optimizer.shared_count", given=runs.with_a_shared_count(), examples=40)
def a_shared_count_is_everyones(backend: Backend, case: OptimizerCase) -> None:
    """With `shared_step_count`, every parameter counts every step. One without a gradient keeps its value and
    its buffers."""
    result = backend.run(case)
    for call, grads in steps_of(case):
        idle = tuple(f"parameter {k}" for k, grad in enumerate(grads) if grad is None)
        kept = {what: was for what, was in readings(result, call - 1).items() if what.endswith(idle)}
        expect_after(result, call, kept | numbered("step count of parameter", [call] * len(grads)))


@law("optimizer.no_parameters", given=runs.steps(Call("reload"), routed=True, most=0), examples=30)
def no_parameters_is_legal(backend: Backend, case: OptimizerCase) -> None:
    """An optimizer without parameters steps, counts its steps, and saves and loads."""
    inspections = backend.run(case).inspections
    for call, _ in steps_of(case):
        expect_reading(call, "the step count", inspections[call].step_count, call)


@law("optimizer.gradients_kept", given=runs.steps(Call("zero_grad"), routed=True), examples=40)
def gradients_are_kept(backend: Backend, case: OptimizerCase) -> None:
    """A step leaves every gradient as it was, and `zero_grad` makes every gradient absent."""
    result = backend.run(case)
    for call, grads in [*steps_of(case), (-1, [None] * len(case.params))]:
        expect_after(result, call, numbered("gradient", grads))


@law("optimizer.saved_values_kept", given=runs.steps(hold=True), examples=40)
def saved_values_are_kept(backend: Backend, case: OptimizerCase) -> None:
    """A step does not change a value that was taken before it, by a tape or by a reader."""
    expect_same_run(backend.run(case), backend.run(replace(case, hold=False)))


@law("optimizer.apply_is_step", given=mapped(runs.steps(routed=True), runs.applied), examples=40)
def apply_is_a_step(backend: Backend, case: OptimizerCase) -> None:
    """`apply_gradients` is a step with the gradients given, and sets no parameter's own."""
    calls = [Call("grads", call.argument) if call.name == "apply" else call for call in case.calls]
    stepped = readings(backend.run(with_calls(case, calls)), -1)
    expect_after(backend.run(case), -1, stepped | numbered("gradient", [None] * len(case.params)))


@law("optimizer.rates", given=runs.rate_changes(), examples=60)
def rates(backend: Backend, case: OptimizerCase) -> None:
    """Throughout a tree, `set_lr` sets every group, `set_group_lr` one, and `scale_lr` multiplies each
    group's own learning rate. `lr` is the first group's."""
    expected = [rate for rate in group_rates(case.spec) if isinstance(rate, float)]
    for number, (call, seen) in enumerate(zip(case.calls, backend.run(case).inspections, strict=True)):
        if call.name == "set_group_lr":
            expected[call.argument["group"]] = call.argument["lr"]
        elif call.name == "set_lr":
            expected = [call.argument] * len(expected)
        else:
            expected = [rate * call.argument for rate in expected]
        expect_reading(number, "the groups' learning rates", stored_rates(seen.state), expected)
        expect_reading(number, "lr", seen.lr, expected[0])


@law("optimizer.reset", given=runs.resets(), examples=60)
def reset(backend: Backend, case: OptimizerCase) -> None:
    """After `reset_state`, an optimizer goes on like a new one over the same values."""
    result, at = backend.run(case), [call.name for call in case.calls].index("reset")
    fresh = backend.run(with_calls(case, case.calls[at + 1 :], params=tuple(result.params[at])))
    expect_after(result, -1, readings(fresh, -1))


@law("optimizer.clip", given=runs.clips())
def clip(backend: Backend, case: OptimizerCase) -> None:
    """The norm N is the root of the fold, over the gradients, of the `fast` sum of each one's squares.
    `clip_grad_norm` returns N, and multiplies every gradient by min(max_norm / (N + 1e-6), 1). An
    infinite max_norm changes nothing."""
    [call], zero, result = case.calls, np.dtype(case.dtype).type(0), backend.run(case)
    grads = {f"gradient {k}": grad for k, grad in enumerate(call.argument["grads"]) if grad is not None}
    norm = math.sqrt(fold([tree(list(np.ravel(grad * grad)), zero) for grad in grads.values()], zero))
    max_norm = call.argument["max_norm"]
    factor = float(np.minimum(max_norm / (norm + 1e-6), 1)) if max_norm < math.inf else 1.0
    expect_reading(0, "the norm", result.inspections[0].returned, norm)
    expect_after(result, 0, {what: grad * factor for what, grad in grads.items()})
