"""Which calls on an optimizer are refused, under which name, and that those change nothing."""

import math

from tapelaws.laws.expect import expect
from tapelaws.laws.readings import expect_after, readings, with_calls
from tapelaws.laws.registry import law
from tapelaws.laws.twins import spliced
from tapelaws.model import refusals
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.strategies import invalid_calls
from tapelaws.strategies.invalid_calls import trying


def expect_refusal(backend: Backend, case: OptimizerCase, refusal: type[refusals.Refusal]) -> None:
    """The call that is tried is refused by that name, and the run ends as if it had not been made."""
    result, tried = backend.run(case), [call.name for call in case.calls].index("try")
    [got] = result.refusals
    expect(got == refusal.__name__, f"expected {refusal.__name__}, got {got or 'no refusal'}")
    expect_after(result, tried, readings(result, tried - 1))
    untried = backend.run(with_calls(case, spliced(case.calls, tried)))
    expect_after(result, -1, readings(untried, -1))


@law("refusal.rate", given=trying(invalid_calls.edge_rate), examples=50)
def rate(backend: Backend, case: OptimizerCase) -> None:
    """A rate is `InvalidLearningRate` exactly when it is below zero or not finite. So -0.0 is accepted."""
    [tried] = [call.argument.argument for call in case.calls if call.name == "try"]
    lr = tried["lr"] if isinstance(tried, dict) else tried
    if 0 <= lr < math.inf:
        expect(list(backend.run(case).refusals) == [None], f"the rate {lr!r} was refused")
    else:
        expect_refusal(backend, case, refusals.InvalidLearningRate)


@law("refusal.group", given=trying(invalid_calls.missing_group), examples=25)
def group(backend: Backend, case: OptimizerCase) -> None:
    """An index that no group has is `UnknownGroup`."""
    expect_refusal(backend, case, refusals.UnknownGroup)


@law("refusal.duplicate_parameter", given=trying(invalid_calls.repeated_parameter), examples=25)
def duplicate_parameter(backend: Backend, case: OptimizerCase) -> None:
    """A parameter that is listed twice is `DuplicateParameter`, even under two names."""
    expect_refusal(backend, case, refusals.DuplicateParameter)


@law("refusal.not_leaf", given=trying(invalid_calls.computed_parameter), examples=25)
def not_leaf(backend: Backend, case: OptimizerCase) -> None:
    """The result of an op, given as a parameter, is `NotLeaf`."""
    expect_refusal(backend, case, refusals.NotLeaf)


@law("refusal.unknown_parameter", given=trying(invalid_calls.gradient_without_parameter), examples=25)
def unknown_parameter(backend: Backend, case: OptimizerCase) -> None:
    """A gradient for no parameter is `UnknownParameter`, and those listed before it are not applied."""
    expect_refusal(backend, case, refusals.UnknownParameter)


@law("refusal.step_shape", given=trying(invalid_calls.misshapen_gradient), examples=25)
def step_shape(backend: Backend, case: OptimizerCase) -> None:
    """A gradient of another shape is `ShapeMismatch`, and those listed before it are not applied."""
    expect_refusal(backend, case, refusals.ShapeMismatch)


@law("refusal.step_dtype", given=trying(invalid_calls.mistyped_gradient), examples=25)
def step_dtype(backend: Backend, case: OptimizerCase) -> None:
    """A gradient of another dtype is `DtypeMismatch`, and those listed before it are not applied."""
    expect_refusal(backend, case, refusals.DtypeMismatch)


@law("refusal.state", given=trying(invalid_calls.misshapen_state), examples=40)
def state(backend: Backend, case: OptimizerCase) -> None:
    """State whose very last buffer does not fit is `StateMismatch`, and none of it is loaded."""
    expect_refusal(backend, case, refusals.StateMismatch)
