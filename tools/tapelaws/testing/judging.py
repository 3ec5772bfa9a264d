"""Runs the kernel on one case, and finds the tightest rounding that it keeps there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tapelaws.model.error_models import Arithmetic
from tapelaws.model.tensors import ALL_DTYPES, HALF_DTYPES, Array, finfo
from tapelaws.testing.arguments import as_array, is_tensor
from tapelaws.testing.cases import Case, Problem
from tapelaws.testing.intervals import Interval, error_models, intervals

FAR_FROM_OVERFLOW = 16


@dataclass(frozen=True)
class Answer:
    tensors: Sequence[Array | None] = ()
    """The outputs, and then the gradients."""
    complaint: str = ""
    """What is wrong with it, whatever its numbers."""
    error: Exception | None = None


@dataclass(frozen=True)
class Comparison:
    """One output or gradient, and what it may be. Where nothing is asked, the ends are NaN."""

    name: str
    dtype: str
    expected: Array
    low: Array
    high: Array
    got: Array
    is_absent: bool

    @cached_property
    def wrong(self) -> Array:
        return np.asarray(~((self.low <= self.got) & (self.got <= self.high) | np.isnan(self.low)))


@dataclass(frozen=True)
class Verdict:
    case: Case
    answer: Answer
    rounding: str = ""
    """The tightest that it keeps, or else the loosest that was tried."""
    comparisons: Sequence[Comparison] = ()
    """Only if it failed."""
    tells: dict[str, bool | None] = field(default_factory=dict)
    is_statistical: bool = False

    @property
    def mistakes(self) -> list[Comparison]:
        return [one for one in self.comparisons if one.wrong.any()]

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
            advice = "; if that is meant, cast the spec's too" * (y.dtype.name in ALL_DTYPES)
            return f"{name} is {y.dtype.name}, and the spec's is {expected.dtype}{advice}"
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
        found = intervals(case, model)
        comparisons = compared(case, found, answer.tensors)
        if any(one.wrong.any() for one in comparisons):
            return Verdict(case, answer, rounding, comparisons, is_statistical=bool(model.sigmas))
        tells = {interval.name: tells.get(interval.name) or interval.tells() for interval in found}
    return Verdict(case, answer, rounding, tells=tells, is_statistical=bool(model.sigmas))


def compared(case: Case, found: Sequence[Interval], tensors: Sequence[Array | None]) -> list[Comparison]:
    """An absent gradient is zeros. An element with no bound must still be finite if the spec's own is."""
    comparisons = []
    for k, (interval, tensor) in enumerate(zip(found, tensors, strict=True)):
        got = np.zeros(interval.ball.shape) if tensor is None else tensor.astype(np.float64)
        low, high = interval.ends_for(interval.dtype if tensor is None else tensor.dtype.name)
        expected, is_unbounded = interval.expected, np.isnan(low) & ~np.isfinite(got)
        if is_unbounded.any() and (own := case.specs_results[k]) is not None:
            own, largest = own.astype(np.float64), float(finfo(interval.dtype).max)
            is_owed = is_unbounded & (abs(own) <= largest / FAR_FROM_OVERFLOW)
            expected = np.where(is_owed, own, expected)
            low, high = np.where(is_owed, -largest, low), np.where(is_owed, largest, high)
        comparisons.append(
            Comparison(interval.name, interval.dtype, expected, low, high, got, tensor is None)
        )
    return comparisons
