"""The levels, for one optimizer case."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tapelaws.certify.judging import TELLS_A_FACTOR, Reading, alike, fitted, telling_share, within
from tapelaws.certify.step_bounds import enclosures, spec_of
from tapelaws.checking.graded import Verdict
from tapelaws.checking.subject import REFERENCE, Subject
from tapelaws.laws.expect import Mismatch, Place, Violation, expect, expect_none
from tapelaws.laws.readings import left_alone, without_reloads
from tapelaws.model.balls import Ball
from tapelaws.model.error_models import ErrorModel
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult, RoutedSpec, leaf_specs, options_of
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import HALF_DTYPES

COARSE = "five iterations in so few bits may be far off, so list the option ns_steps"


def owed(case: OptimizerCase, result: OptimizerResult) -> list[Reading]:
    readings = _readings(case, result, faults := list[Violation]())
    expect_none(faults)
    return readings


def _readings(case: OptimizerCase, result: OptimizerResult, faults: list[Violation]) -> list[Reading]:
    counts = [len(params) for params in result.params]
    expect(
        counts == [len(case.params)] * len(case.calls),
        f"there are {len(case.calls)} steps of {len(case.params)} params, but the result has {counts}",
    )
    return [
        reading
        for call, params in enumerate(result.params)
        for k, tensor in enumerate(params)
        for reading in fitted(Place("parameter", k, call), tensor, case.params[k].shape, case.dtype, faults)
    ]


def _is_coarse(case: OptimizerCase, model: ErrorModel) -> bool:
    specs, arithmetic = leaf_specs(case.spec), model.arithmetic.name
    return any(OPTIMIZERS[spec.rule].is_coarse(options_of(spec), arithmetic) for spec in specs)


def in_bounds(model: ErrorModel, case: OptimizerCase, result: OptimizerResult) -> Verdict:
    (balls, scales), faults, outside = enclosures(case, model), list[Violation](), list[Violation]()
    readings = _readings(case, result, faults)
    pairs = [(one, balls[one.call or 0][one.index]) for one in readings]
    verdict = within(pairs, outside, share=telling_share([case.dtype]))
    is_coarse = _is_coarse(case, model)
    if (is_coarse or case.dtype in HALF_DTYPES) and (told := list(_moves_told(case, pairs))):
        conclusive = 2 * sum(told) >= len(told)
        verdict = replace(
            verdict, conclusive=conclusive, doubt=COARSE if is_coarse and not conclusive else verdict.doubt
        )
    # The first wrong step corrupts the later ones.
    mismatches = [one for one in outside if isinstance(one, Mismatch)]
    faults += (one for one in mismatches if one.place.call == mismatches[0].place.call)
    if list(result.scales or []) != scales:
        faults.append(Violation(f"the scales are {list(result.scales or [])}, not {scales}"))
    expect_none(faults)
    return verdict


def _moves_told(case: OptimizerCase, pairs: list[tuple[Reading, Ball]]) -> Iterator[bool]:
    """A step may be within a few 16-bit roundings of the parameter, and then to take none would pass. So each
    ball is measured against how far its parameter has come."""
    for reading, ball in pairs:
        moves = abs(ball.mid - case.params[reading.index].astype(np.float64))
        farthest = moves.max(initial=0, where=ball.is_bounded)
        if farthest or not ball.is_bounded.all():
            yield bool(2 * (ball.rad <= TELLS_A_FACTOR * farthest).sum() >= ball.rad.size)


def correct(subject: Subject, case: OptimizerCase) -> Verdict:
    verdict = in_bounds(subject.model, subject.as_meant(case), subject.answer(case))
    try:
        _expect_same_as_twins(subject, case)
    except Mismatch:
        # Twins can differ by chance only on a backend that fails `repeatable`, which is where that belongs.
        if all(_repeats(subject, case) for _ in range(3)):
            raise
    return verdict


def _expect_same_as_twins(subject: Subject, case: OptimizerCase) -> None:
    """A resumed run is the unbroken one, and a routed parameter fares as it would alone."""
    got = owed(case, subject.answer(case))
    unbroken, kept = without_reloads(case)
    if len(kept) < len(case.calls):
        resumed = [one for one in got if one.call in kept]
        alike(resumed, owed(unbroken, subject.run(unbroken)), "the run without a reload")
    if isinstance(case.spec, RoutedSpec) and not case.scaler:
        for k in range(len(case.params)):
            alone = left_alone(case, spec_of(case.spec, k), [k])
            routed = [one for one in got if one.index == k]
            alike(routed, owed(alone, subject.run(alone)), "its optimizer alone")


def _repeats(subject: Subject, case: OptimizerCase) -> bool:
    try:
        repeatable(subject, case)
    except Violation:
        return False
    return True


def repeatable(subject: Subject, case: OptimizerCase) -> Verdict:
    first = _readings(case, subject.answer(case), faults := list[Violation]())
    if faults:  # A wrong shape or dtype belongs to `correct`.
        return Verdict(conclusive=False)
    return alike(owed(case, subject.run(case)), first, "its own first answer")


def bitwise(subject: Subject, case: OptimizerCase) -> Verdict:
    got, right = subject.answer(case), REFERENCE.run(subject.hello().as_meant(case))
    return alike(owed(case, got), owed(case, right), "the reference")
