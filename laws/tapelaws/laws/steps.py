"""What a step computes, in statements that owe nothing to the reference."""

import numpy as np

from tapelaws.laws.expect import expect
from tapelaws.laws.readings import expect_after, numbered, steps_of
from tapelaws.laws.registry import law
from tapelaws.laws.textbook import trajectory
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.strategies import runs


def the_optimizer(case: OptimizerCase) -> RuleSpec:
    assert isinstance(case.spec, RuleSpec)
    return case.spec


@law("rule.descent", given=runs.plain_sgd())
def descent(backend: Backend, case: OptimizerCase) -> None:
    """A step of plain SGD makes every element p - (lr * g), with two roundings."""
    [(_, grads)], lr = steps_of(case), np.dtype(case.dtype).type(the_optimizer(case).options["lr"])
    expected = [p - (lr * g) for p, g in zip(case.params, grads, strict=True)]
    expect_after(backend.run(case), 0, numbered("parameter", expected))


@law("rule.textbook", given=runs.well_conditioned_runs(), examples=150)
def textbook(backend: Backend, case: OptimizerCase) -> None:
    """In float64, each optimizer in each dialect stays within 1e-9 of its published formula in 100-bit
    arithmetic."""
    [start], params = case.params, backend.run(case).params
    path = trajectory(the_optimizer(case), start, [grad for _, [grad] in steps_of(case)])
    for call, (rights, [value]) in enumerate(zip(path, params, strict=True)):
        for element, (got, right) in enumerate(zip(value.flat, np.ravel(rights), strict=True)):
            is_near = abs(got - right) <= 1e-9 * max(1, abs(right))
            expect(is_near, f"after call {call}, element {element} is {got}, not {right}")


@law("rule.centered_stays_finite", given=runs.steady_gradients(), examples=20)
def centered_stays_finite(backend: Backend, case: OptimizerCase) -> None:
    """Under a steady gradient the variance of centered RMSprop cancels, and the parameter stays finite."""
    for call, [value] in enumerate(backend.run(case).params):
        expect(bool(np.isfinite(value).all()), f"the parameter is not finite after call {call}")
