"""All that can be read after a call on an optimizer, by name, and how a law says what it expects of that."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tapelaws.laws.expect import Mismatch, Place, expect
from tapelaws.model.optimizer_cases import Call, OptimizerCase, OptimizerResult, RuleSpec
from tapelaws.model.states import OptimizerState, RoutedState
from tapelaws.model.tensors import same_bits

Readings: TypeAlias = dict[str, Any]


def numbered(noun: str, values: Iterable[Any]) -> Readings:
    """`parameter 0`, `parameter 1` and so on."""
    return {f"{noun} {k}": value for k, value in enumerate(values)}


def readings(result: OptimizerResult, call: int) -> Readings:
    """The causes come before their effects, so that the first difference is the telling one."""
    found: Readings = {}
    if result.inspections:
        seen = result.inspections[call]
        found |= numbered("gradient", seen.grads) | {"lr": seen.lr} | dict(state_readings(seen.state))
        if seen.scaler:
            found["the scaler's clean steps"] = seen.scaler.clean_steps
    if result.scales:
        found["the scale"] = result.scales[call]
    return found | numbered("parameter", result.params[call])


def state_readings(state: OptimizerState, owner: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(state, RoutedState):
        yield f"{owner}step count", state.step_count
        for index, child in enumerate(state.children):
            yield f"{owner}child {index}'s parameters", list(child.names)
            yield f"{owner}child {index}'s step count", child.step_count
            yield from state_readings(child.state, f"{owner}child {index}'s ")
        return
    yield f"{owner}stored learning rate", state.lr
    yield f"{owner}groups", [tuple(group) for group in state.groups]
    yield f"{owner}settings", dict(state.settings)
    yield f"{owner}schedules", state.schedules and list(state.schedules)
    for k, kept in enumerate(state.kept):
        yield f"{owner}step count of parameter {k}", kept.steps
        for name, buffer in zip(state.buffer_names(), kept.buffers, strict=True):
            yield f"{owner}{name} of parameter {k}", buffer


def is_same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray | np.generic | float) and isinstance(b, np.ndarray | np.generic | float):
        return same_bits(np.asarray(a), np.asarray(b))
    return type(a) is type(b) and bool(a == b)


def expect_reading(call: int, what: str, got: Any, expected: Any) -> None:
    if not is_same(got, expected):
        raise Mismatch(Place(what, call=call), expected, got)


def expect_after(result: OptimizerResult, call: int, expected: Mapping[str, Any]) -> None:
    got = readings(result, call)
    for what, value in expected.items():
        expect_reading(call % len(result.params), what, got.get(what, "nothing"), value)


def expect_same_run(result: OptimizerResult, expected: OptimizerResult) -> None:
    expect(len(result.params) == len(expected.params), "the result does not have an entry for each call")
    for call in range(len(expected.params)):
        expect_after(result, call, readings(expected, call))


def leaving_out(found: Readings, *beginnings: str) -> Readings:
    return {what: value for what, value in found.items() if not what.startswith(beginnings)}


def with_calls(case: OptimizerCase, calls: Iterable[Call], **changes: Any) -> OptimizerCase:
    return replace(case, calls=tuple(calls), **changes)


def steps_of(case: OptimizerCase) -> list[tuple[int, Any]]:
    """The number and the gradients of each call that is a step."""
    return [(number, call.argument) for number, call in enumerate(case.calls) if call.name == "grads"]


def without_reloads(case: OptimizerCase) -> tuple[OptimizerCase, list[int]]:
    """The unbroken run, and the number that each of its calls has in `case`."""
    kept = [number for number, call in enumerate(case.calls) if call.name != "reload"]
    return with_calls(case, [case.calls[number] for number in kept]), kept


def left_alone(case: OptimizerCase, child: RuleSpec, own: list[int]) -> OptimizerCase:
    """The same run, of only that child on only those parameters."""

    def narrowed(call: Call) -> Call:
        return Call("grads", tuple(call.argument[k] for k in own)) if call.name == "grads" else call

    return with_calls(case, map(narrowed, case.calls), spec=child, params=tuple(case.params[k] for k in own))
