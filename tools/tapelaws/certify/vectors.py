"""The cases of a certificate with their bounds written out, for a project that tests without Python."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tapelaws.backends.foreign import Foreign
from tapelaws.certify import step_levels, tape_levels
from tapelaws.certify.judging import Reading
from tapelaws.certify.step_bounds import enclosures
from tapelaws.checking.examining import Plan
from tapelaws.checking.graded import GradedLaw, Verdict
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import REFERENCE, Subject
from tapelaws.formats.case_json import encode_case
from tapelaws.formats.tensor_json import encode_slot
from tapelaws.laws.enclosures import enclosure
from tapelaws.model.backend import Case, Hello
from tapelaws.model.balls import SECOND_ORDER, Ball
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import Unavailable
from tapelaws.model.tensors import DTYPES, Array
from tapelaws.ops.registry import OPS

KINDS = (TapeCase, OptimizerCase)
MOST_ELEMENTS = 2**12
"""In a tensor of the usual vectors. The few that are larger would take most of the space."""
_KEY_IN_A_RESULT = {"value": "values", "gradient": "grads", "parameter": "params"}


def plain_hello(law: GradedLaw, dtypes: Sequence[str], size: str) -> Hello:
    """Every op and PyTorch's options, but no feature that the law can do without."""
    rules = {
        name: ("lr", *(option for option in rule.defaults if option not in rule.ours))
        for name, rule in OPTIMIZERS.items()
    }
    limits = {"max_elements": MOST_ELEMENTS} if size == "small" else {}
    hello = Hello(
        "export", tuple(dtypes) or DTYPES, tuple(OPS), ("seed", "jvp", "hvp"), rules=rules, limits=limits
    )
    if law.id.startswith("optimizer."):
        needs = {name for family in law.families(_subject(hello, dtypes)) for name in family.needs}
        return replace(hello, features=tuple(sorted(needs)))
    return hello


class _StandIn(Foreign):
    """The reference, with another's hello."""

    def __init__(self, hello: Hello) -> None:
        self._given = hello

    def greeting(self) -> Hello:
        return self._given

    def answer(self, case: Case) -> Any:
        return REFERENCE.run(self._given.as_meant(case) if isinstance(case, OptimizerCase) else case)


def _subject(hello: Hello, dtypes: Sequence[str]) -> Subject:
    subject = Subject(_StandIn(hello), dtypes)
    # Probes would find these of the reference, and not of the library that the vectors are for.
    subject.muon_keeps_its_dtype, subject.scope = False, replace(subject.scope, profiles=("strict",))
    return subject


def vectors(law: GradedLaw, hello: Hello, dtypes: Sequence[str], plan: Plan) -> list[str]:
    """A JSON line for each case that `certify` would send such a backend, if anything is asked of it."""
    lines = []

    def judge_and_keep(subject: Subject, case: Case) -> Verdict:
        verdict = law.judges["correct"](subject, case)
        with np.errstate(all="ignore"):
            intervals = list(_intervals(subject, case))
        if any(not np.isnan(low).all() or not low.size for _, low, _ in intervals):
            expect = [_expectation(*interval) for interval in intervals]
            lines.append(json.dumps({"case": encode_case(case), "expect": expect}))
        return verdict

    keeping = replace(law, judges={"correct": judge_and_keep})
    if run_law(keeping, _subject(hello, dtypes), replace(plan, effort=0, most_findings=1)).findings:
        raise Unavailable(f"the reference itself fails {law.id}: `tapelaws certify reference` shows how")
    return list(dict.fromkeys(lines))


def _intervals(subject: Subject, case: Case) -> Iterator[tuple[Reading, Array, Array]]:
    if isinstance(case, TapeCase):
        readings, balls = tape_levels.owed(case, subject.answer(case)), enclosure(case, subject.model)
        for reading, ball in tape_levels.with_bounds(case, readings, balls, subject.model):
            yield reading, *ends(ball, reading.tensor.dtype, tape_levels.owes_infinities(case))
    else:
        assert isinstance(case, OptimizerCase)
        steps, _ = enclosures(subject.as_meant(case), subject.model)
        for reading in step_levels.owed(case, subject.answer(case)):
            yield reading, *ends(steps[reading.call or 0][reading.index], reading.tensor.dtype)


def ends(ball: Ball, dtype: np.dtype[Any], owes_infinities: bool = False) -> tuple[Array, Array]:
    """The least and the greatest number of the dtype that `certify` passes."""
    radius, unbounded = (
        ball.rad * SECOND_ORDER,
        np.where(np.isinf(ball.mid) & owes_infinities, ball.mid, np.nan),
    )

    def end(side: int) -> Array:
        nearest = np.asarray(ball.mid + side * radius).astype(dtype)
        is_outside = abs(nearest.astype(np.float64) - ball.mid) > radius
        inside = np.where(is_outside, np.nextafter(nearest, np.array(-side * np.inf, dtype)), nearest)
        return np.where(ball.is_bounded, inside, unbounded.astype(dtype))

    return end(-1), end(1)


def _expectation(reading: Reading, low: Array, high: Array) -> dict[str, Any]:
    place = (
        {"node": reading.index} if reading.call is None else {"step": reading.call, "param": reading.index}
    )
    read = _KEY_IN_A_RESULT.get(reading.what, reading.what)
    return {"read": read, **place, "low": encode_slot(low), "high": encode_slot(high)}
