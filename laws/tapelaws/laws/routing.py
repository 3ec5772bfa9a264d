"""A MultiOptimizer: where each gradient goes, and that its children do not notice each other."""

import numpy as np

from tapelaws.laws.expect import expect
from tapelaws.laws.readings import (
    expect_after,
    expect_reading,
    left_alone,
    readings,
    state_readings,
    steps_of,
)
from tapelaws.laws.registry import law
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import Filter, OptimizerCase, RuleSpec, Spec, leaf_specs
from tapelaws.model.states import RoutedState, leaves
from tapelaws.model.tensors import Array
from tapelaws.strategies import invalid_calls, runs


def accepts(test: Filter, k: int, array: Array) -> bool:
    if test.test == "among":
        return k in test.argument
    if test.test == "min_rank":
        return bool(array.ndim >= test.argument)
    return bool((array.size > 0 and array.flat[0] > 0) == test.argument)


def destination(spec: Spec, k: int, array: Array) -> RuleSpec:
    """The child of the first filter that accepts, or else the last child; and so on down."""
    if isinstance(spec, RuleSpec):
        return spec
    for child, test in zip(spec.children, spec.filters, strict=False):
        if accepts(test, k, array):
            return destination(child, k, array)
    return destination(spec.children[-1], k, array)


def share_of(leaf: RuleSpec, case: OptimizerCase) -> list[int]:
    return [k for k, param in enumerate(case.params) if destination(case.spec, k, param) is leaf]


@law("routing.first_match", given=runs.routed_sgd(), examples=60)
def first_match_wins(backend: Backend, case: OptimizerCase) -> None:
    """At each step, a gradient goes to the child of the first filter that accepts it, or else to the last."""
    result = backend.run(case)
    for call, grads in steps_of(case):
        for k, (p, g) in enumerate(zip(result.params[call - 1], grads, strict=True)):
            expected = p if g is None else p - g * destination(case.spec, k, g).options["lr"]
            expect_after(result, call, {f"parameter {k}": np.asarray(expected)})


@law("routing.alone", given=runs.routed_for_good(), examples=50)
def children_end_as_they_would_alone(backend: Backend, case: OptimizerCase) -> None:
    """Each child, however deep, ends with the parameters and the state that it would have alone."""
    result, last = backend.run(case), len(case.calls) - 1
    for leaf, state in zip(leaf_specs(case.spec), leaves(result.inspections[last].state), strict=True):
        own = share_of(leaf, case)
        alone = backend.run(left_alone(case, leaf, own))
        params = zip(own, alone.params[last], strict=True)
        expect_after(result, last, {f"parameter {k}": value for k, value in params})
        states = zip(state_readings(state), state_readings(alone.inspections[last].state), strict=True)
        for (what, got), (_, expected) in states:
            expect_reading(last, f"a child's {what}", got, expected)


@law("routing.counts", given=runs.routed_for_good(), examples=40)
def every_child_counts_every_step(backend: Backend, case: OptimizerCase) -> None:
    """A step counts in the MultiOptimizer and in every child, even one that got no gradient. Its `lr` is that
    of its first child."""
    result = backend.run(case)
    for taken, (call, _) in enumerate(steps_of(case), 1):
        first = next(leaves(result.inspections[call].state))
        counts = [what for what in readings(result, call) if what.endswith("step count")]
        expect_after(result, call, {"lr": first.lr, **dict.fromkeys(counts, taken)})


@law("routing.init", given=runs.routed_for_good(reinitialised=True), examples=40)
def init_routes_and_clears(backend: Backend, case: OptimizerCase) -> None:
    """`init` gives each child the parameters that the filters send it, with fresh state, and keeps the step
    count."""
    last, seen = len(case.calls) - 1, backend.run(case).inspections[-1]
    assert isinstance(seen.state, RoutedState)
    expect_reading(last, "the step count", seen.step_count, len(steps_of(case)))
    for leaf, state in zip(leaf_specs(case.spec), leaves(seen.state), strict=True):
        given = set(share_of(leaf, case)) & set(case.calls[-1].argument)
        expect_reading(last, "a child's number of parameters", len(state.kept), len(given))
        for kept in state.kept:
            is_fresh = kept.steps == 0 and all(buffer is None for buffer in kept.buffers)
            expect(is_fresh, "a child has kept state from before init")


@law("routing.all_or_nothing", given=invalid_calls.failing_trees(), examples=80)
def a_refused_step_changes_nothing(backend: Backend, case: OptimizerCase) -> None:
    """If any descendant's learning rate is not finite, or a schedule or a filter raises, the step is refused
    and no parameter, buffer or counter changes."""
    result = backend.run(case)
    expect(None not in result.refusals, "the step was not refused")
    expect_after(result, -1, readings(result, -2))
