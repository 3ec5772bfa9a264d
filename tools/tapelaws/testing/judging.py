"""Runs the kernel on one case, and finds the tightest rounding that it keeps there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tapelaws.model.error_models import Arithmetic
from tapelaws.model.tensors import ALL_DTYPES, HALF_DTYPES, Array
from tapelaws.testing.arguments import as_array, is_tensor
from tapelaws.testing.cases import Case, Problem
from tapelaws.testing.intervals import Interval, error_models, intervals


@dataclass(frozen=True)
class Answer:
    tensors: Sequence[Array | None] = ()
    """The outputs, and then the gradients."""
    complaint: str = ""
    """What is wrong with it, whatever its numbers."""
    error: Exception | None = None


@dataclass(frozen=True)
class Mistake:
    interval: Interval
    got: Array
    is_absent: bool
    low: Array
    high: Array
    wrong: Array


@dataclass(frozen=True)
class Verdict:
    case: Case
    answer: Answer
    rounding: str = ""
    """The tightest that it keeps, or else the loosest that was tried."""
    mistakes: Sequence[Mistake] = ()
    tells: dict[str, bool | None] = field(default_factory=dict)
    is_statistical: bool = False

    @property
    def failed(self) -> bool:
        return bool(self.answer.complaint or self.mistakes)


def answer_to(problem: Problem, case: Case) -> Answer:
    try:
        outputs, grads = problem.framework.differentiated(problem.kernel, case.arguments, case.cotangents)
        tensors = [as_array(x) if is_tensor(x) else None for x in (*outputs, *(grads or ()))]
    except Exception as error:
        return Answer(complaint=f"it raised {type(error).__name__}: {error}", error=error)
    return Answer(tensors, _complaint(case, outputs, tensors))


def _complaint(case: Case, outputs: Sequence[Any], tensors: Sequence[Array | None]) -> str:
    owed = case.reading.outputs
    if len(outputs) != len(owed):
        return f"the number of outputs is {len(outputs)}, and the spec's is {len(owed)}"
    for k, (y, expected) in enumerate(zip(tensors, owed, strict=False)):
        name = f"output {k}" if len(owed) > 1 else "the output"
        if y is None:
            return f"{name} is no tensor, but {type(outputs[k]).__name__}"
        if y.shape != expected.shape:
            return f"{name} has shape {list(y.shape)}, and the spec's has {list(expected.shape)}"
        if not may_stand_for(y.dtype.name, expected.dtype):
            return f"{name} is {y.dtype.name}, and the spec's is {expected.dtype}"
    return ""


def may_stand_for(got: str, expected: str) -> bool:
    """A wider dtype may: a fused loss often returns float32."""
    if expected not in ALL_DTYPES or got not in ALL_DTYPES:
        return (got in ALL_DTYPES) == (expected in ALL_DTYPES)
    return got in (expected, "float64") or (got == "float32" and expected in HALF_DTYPES)


def judged(case: Case, answer: Answer, roundings: Sequence[str], arithmetic: Arithmetic) -> Verdict:
    if answer.complaint:
        return Verdict(case, answer)
    for rounding in roundings if case.reading.half_dtype else roundings[:1]:
        if not (verdict := _under(case, answer, rounding, arithmetic)).failed:
            break
    return verdict


def _under(case: Case, answer: Answer, rounding: str, arithmetic: Arithmetic) -> Verdict:
    tells: dict[str, bool | None] = {}
    for model in error_models(case, rounding, arithmetic):
        pairs = list(zip(intervals(case, model), answer.tensors, strict=True))
        if mistakes := [mistake for pair in pairs if (mistake := _mistake(*pair))]:
            return Verdict(case, answer, rounding, mistakes, is_statistical=bool(model.sigmas))
        tells = {interval.name: tells.get(interval.name) or interval.tells() for interval, _ in pairs}
    return Verdict(case, answer, rounding, tells=tells, is_statistical=bool(model.sigmas))


def _mistake(interval: Interval, tensor: Array | None) -> Mistake | None:
    """An absent gradient is zeros."""
    got = np.zeros(interval.ball.shape) if tensor is None else tensor.astype(np.float64)
    low, high = interval.ends_for(interval.dtype if tensor is None else tensor.dtype.name)
    wrong = ~((low <= got) & (got <= high) | np.isnan(low))
    return Mistake(interval, got, tensor is None, low, high, np.asarray(wrong)) if wrong.any() else None
