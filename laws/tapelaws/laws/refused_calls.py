"""Which error each invalid call on an optimizer raises, and that the call changes nothing."""

import math
from typing import Any

from tapelaws.laws.expect import expect
from tapelaws.laws.readings import expect_after, readings, with_calls
from tapelaws.laws.registry import add_law, law
from tapelaws.laws.twins import spliced
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.strategies import invalid_calls
from tapelaws.strategies.invalid_calls import trying


def expect_error(backend: Backend, case: OptimizerCase, error: str) -> None:
    """The call that is tried raises that error, and the run ends as if it had not been made."""
    result, tried = backend.run(case), [call.name for call in case.calls].index("try")
    [got] = result.refusals
    expect(got == error, f"expected {error}, got {got or 'no error'}")
    expect_after(result, tried, readings(result, tried - 1))
    untried = backend.run(with_calls(case, spliced(case.calls, tried)))
    expect_after(result, -1, readings(untried, -1))


@law("refusal.rate", given=trying(invalid_calls.edge_rate), examples=50)
def rate(backend: Backend, case: OptimizerCase) -> None:
    """A learning rate is `InvalidLearningRate` exactly when it is below zero or not finite. So -0.0 is
    accepted."""
    [tried] = [call.argument.argument for call in case.calls if call.name == "try"]
    lr = tried["lr"] if isinstance(tried, dict) else tried
    if 0 <= lr < math.inf:
        expect(list(backend.run(case).refusals) == [None], f"the learning rate {lr!r} was refused")
    else:
        expect_error(backend, case, "InvalidLearningRate")


def _raises(error: str, name: str, invalid_call: Any, what: str, examples: int = 25) -> None:
    name, statement, given = f"refusal.{name}", f"`{error}`: {what}", trying(invalid_call)
    add_law(name, statement, given, lambda backend, case: expect_error(backend, case, error), examples)


_raises("UnknownGroup", "group", invalid_calls.missing_group, "an index that no group has.")
_raises("DuplicateParameter", "duplicate_parameter", invalid_calls.repeated_parameter, "under any two names.")
_raises("NotLeaf", "not_leaf", invalid_calls.computed_parameter, "the result of an op, given as a parameter.")
_raises("UnknownParameter", "unknown_parameter", invalid_calls.stray_gradient, "no step is taken.")
_raises("ShapeMismatch", "step_shape", invalid_calls.misshapen_gradient, "no earlier gradient is applied.")
_raises("DtypeMismatch", "step_dtype", invalid_calls.mistyped_gradient, "no earlier gradient is applied.")
_raises("StateMismatch", "state", invalid_calls.misshapen_state, "if one buffer misfits, none is loaded.", 40)
