"""What a step of each rule computes. docs/optimizers.md and the reference have the roundings."""

import numpy as np

from tapelaws.laws.expect import expect
from tapelaws.laws.readings import expect_after, expect_same_run, numbered, steps_of
from tapelaws.laws.registry import law
from tapelaws.laws.textbook import trajectory
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies import runs


def expect_the_reference(backend: Backend, case: OptimizerCase) -> None:
    """After every call: each parameter, buffer, step count and rate."""
    expect_same_run(backend.run(case), ReferenceBackend().run(case))


def the_rule(case: OptimizerCase) -> RuleSpec:
    assert isinstance(case.spec, RuleSpec)
    return case.spec


@law("rule.descent", given=runs.plain_sgd())
def descent(backend: Backend, case: OptimizerCase) -> None:
    """A step of plain SGD makes every cell p - (lr * g), with two roundings."""
    [(_, grads)], lr = steps_of(case), np.dtype(case.dtype).type(the_rule(case).options["lr"])
    expected = [p - (lr * g) for p, g in zip(case.params, grads, strict=True)]
    expect_after(backend.run(case), 0, numbered("parameter", expected))


@law("rule.sgd", given=runs.runs("sgd"))
def sgd(backend: Backend, case: OptimizerCase) -> None:
    """SGD keeps velocity * momentum + g * (1 - dampening), and descends along that, or with Nesterov along
    g + velocity * momentum."""
    expect_the_reference(backend, case)


@law("rule.adam", given=runs.runs("adam"))
def adam(backend: Backend, case: OptimizerCase) -> None:
    """Adam keeps averages m of g and v of g * g, and descends along m / (sqrt(v) + eps), with each average
    corrected for its start at zero. Its weight decay joins the gradient."""
    expect_the_reference(backend, case)


@law("rule.adamw", given=runs.runs("adamw"))
def adamw(backend: Backend, case: OptimizerCase) -> None:
    """AdamW multiplies the parameter by 1 - lr * weight_decay, and then takes Adam's step."""
    expect_the_reference(backend, case)


@law("rule.rmsprop", given=runs.runs("rmsprop"))
def rmsprop(backend: Backend, case: OptimizerCase) -> None:
    """RMSprop divides g by the root of an average of g * g, less the square of g's average if it is
    centered."""
    expect_the_reference(backend, case)


@law("rule.adagrad", given=runs.runs("adagrad"))
def adagrad(backend: Backend, case: OptimizerCase) -> None:
    """Adagrad divides g by the root of the sum of g * g, at a rate of lr / (1 + (t - 1) * lr_decay)."""
    expect_the_reference(backend, case)


@law("rule.radam", given=runs.runs("radam"))
def radam(backend: Backend, case: OptimizerCase) -> None:
    """RAdam descends along the corrected m alone until rho exceeds 5, and then takes Adam's step,
    rectified."""
    expect_the_reference(backend, case)


@law("rule.nadam", given=runs.runs("nadam"))
def nadam(backend: Backend, case: OptimizerCase) -> None:
    """NAdam takes Adam's step along a blend of m and g that looks one step ahead."""
    expect_the_reference(backend, case)


@law("rule.edges", given=runs.at_edges(), examples=60)
def edges(backend: Backend, case: OptimizerCase) -> None:
    """However the parameters are cut into vectors, chunks and threads, and wherever an empty one stands among
    them, a step gives the same bits."""
    expect_the_reference(backend, case)


@law("rule.textbook", given=runs.well_conditioned_runs(), examples=150)
def textbook(backend: Backend, case: OptimizerCase) -> None:
    """In float64, each rule in each dialect stays within 1e-9 of its published formula in 100-bit
    arithmetic."""
    [start], params = case.params, backend.run(case).params
    for cell in range(start.size):
        gradients = [float(grads[0].flat[cell]) for _, grads in steps_of(case)]
        path = trajectory(the_rule(case), float(start.flat[cell]), gradients)
        for call, (right, [value]) in enumerate(zip(path, params, strict=True)):
            got = float(value.flat[cell])
            is_near = abs(got - right) <= 1e-9 * max(1, abs(right))
            expect(is_near, f"after call {call}, cell {cell} is {got}, not {right}")


@law("rule.centered_stays_finite", given=runs.steady_gradients(), examples=20)
def centered_stays_finite(backend: Backend, case: OptimizerCase) -> None:
    """Under a steady gradient the variance of centered RMSprop cancels, and the parameter stays finite."""
    for call, [value] in enumerate(backend.run(case).params):
        expect(bool(np.isfinite(value).all()), f"the parameter is not finite after call {call}")
