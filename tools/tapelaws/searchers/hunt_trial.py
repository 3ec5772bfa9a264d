"""One trial of a hunt: some cases of one law, and what is made of a finding."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import law_of_certify
from tapelaws.checking.examining import Plan, Run
from tapelaws.checking.failures import describe
from tapelaws.checking.findings import Finding
from tapelaws.checking.graded import law_of_check
from tapelaws.checking.kinds import size_of
from tapelaws.checking.runner import sampler_of
from tapelaws.checking.sampling import Drawn
from tapelaws.checking.subject import Subject
from tapelaws.checking.traits import in_brief
from tapelaws.checking.workers import subject_at
from tapelaws.formats.case_json import decode_case, encode_case
from tapelaws.laws.expect import Mismatch
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import our_own_code
from tapelaws.model.tensors import ALL_DTYPES
from tapelaws.search import TrialResult
from tapelaws.searchers.distance import distance
from tapelaws.searchers.steering import Enough, Measured, climb
from tapelaws.strategies.recipes import NoCase

SHRINKING_EFFORT = 0.25
MAX_SCORE = 1e9
# A trial hands its farthest tape on only if it is this many times as far as the one that it was given.
LEAST_RISE = 1.05


@dataclass(frozen=True)
class TrialSettings:
    law: str
    index: int
    level: str
    seed: int
    cases: int
    steered: bool
    best: dict[str, Any] | None = None
    """The `case` that an earlier trial has climbed to, and its `distance`."""
    fresh_share: float = 1 / 3


class _Trial:
    def __init__(self, subject: Subject, settings: TrialSettings) -> None:
        self.subject, self.settings, self.seed = subject, settings, settings.seed * 10**9 + settings.index
        law = law_of_check(settings.law) if settings.level == "bitwise" else law_of_certify(settings.law)
        plan = Plan(self.seed, effort=SHRINKING_EFFORT, most_findings=1)
        self.run, self.error_ratio = Run(law.at_level(law.lowest), subject, plan), 0.0
        families = (one for one in law.supported_families(subject) if one.half not in subject.sampled_dtypes)
        self.families = [family for family in families if family.size == "small"]
        # A trial may have fewer cases than there are families.
        random.Random(self.seed).shuffle(self.families)
        self.wanted = _share(settings.cases, sum(family.cases for family in self.families))
        self.worst: Case | None = None
        self.tapes: list[Measured] = []
        """Those that have passed, and are fit to climb from."""

    def hunt(self) -> None:
        """The first cases are fresh. The rest climb from one of those, or from an earlier best case.

        Bit for bit, any distance at all is a finding, so there is no slope to climb.
        """
        with suppress(Enough):
            for drawn in self._fresh():
                case, has_a_slope = drawn.case, self.settings.level != "bitwise"
                if has_a_slope and isinstance(case, TapeCase) and size_of(case)[1] and _is_small(case):
                    self._measure(case)
                else:
                    self._attempt(case, drawn)
                if self.tapes and self.run.outcome.cases >= self.settings.fresh_share * self.wanted:
                    starts = [*self.tapes, *self._inherited()]
                    climb(starts, self._measure, np.random.default_rng(self.seed), self.settings.steered)

    def _fresh(self) -> Iterator[Drawn]:
        """From each family in turn, while any has cases within the backend's limits."""
        samplers = [sampler_of(family, self.run.law, self.subject, self.seed) for family in self.families]
        for index in count():
            if not samplers:
                return
            sampler = samplers[index % len(samplers)]
            try:
                yield sampler.drawn(index)
            except NoCase:
                samplers.remove(sampler)

    def _attempt(self, case: Case, drawn: Drawn | None = None) -> bool:
        """Whether it has passed."""
        if self.run.outcome.cases >= self.wanted:
            raise Enough
        verdict = self.run.examine(case, drawn)
        if self.run.outcome.findings:
            raise Enough
        if verdict and verdict.error_ratio > self.error_ratio:
            self.worst, self.error_ratio = case, verdict.error_ratio
        return verdict is not None

    def _measure(self, case: TapeCase) -> float:
        if not self._attempt(case):
            return 0
        self.tapes.append(Measured(case, distance(self.subject, case) if self.settings.steered else 0))
        return self.tapes[-1].distance

    def _inherited(self) -> Iterator[Measured]:
        if (best := self.settings.best) and isinstance(case := decode_case(best["case"]), TapeCase):
            yield Measured(case, best["distance"])

    def _to_hand_on(self) -> dict[str, Any]:
        top = max(self.tapes, key=lambda one: one.distance, default=None)
        before = self.settings.best["distance"] if self.settings.best else 0
        if top is None or top.distance <= LEAST_RISE * before:
            return {}
        return {"summit": {"case": encode_case(top.case), "distance": top.distance}}

    def result(self) -> TrialResult:
        outcome, tally = self.run.outcome, self.run.outcome.first
        unjudged = {"declined": tally.declined + tally.uncovered, "inconclusive": tally.inconclusive}
        stats: dict[str, Any] = {"law": self.settings.law, "cases": outcome.cases, **unjudged}
        result = partial(TrialResult, candidate_id=self.settings.law)
        if not outcome.findings:
            worst = encode_case(self.worst) if self.worst and _is_small(self.worst) else None
            return result(score=self.error_ratio, stats=stats | self._to_hand_on(), candidate_program=worst)
        finding, name = outcome.findings[0], self.subject.hello().name
        stats |= {"cause": _cause(finding), "failure": describe(finding, name), "size": finding.shrunk.size()}
        shrunk = encode_case(finding.shrunk.case)
        return result(score=_excess(finding.found.error), stats=stats, candidate_program=shrunk)


def trial_of(address: Address, settings: TrialSettings) -> TrialResult:
    with our_own_code():
        trial = _Trial(subject_at(address), settings)
        trial.hunt()
        return trial.result()


def _share(cases: int, usual: int) -> int:
    """A law that usually has few cases has slow ones."""
    return cases if usual >= 25 else max(cases * usual // 200, 1)


def _is_small(case: Case) -> bool:
    """A long case that passed is not worth its room in the store, nor its time in a climb."""
    return max(size_of(case)) <= 500


def _excess(error: Exception) -> float:
    """The error as a multiple of its bound, where that is a number. Every finding scores 1 or more."""
    if not (isinstance(error, Mismatch) and error.bound):
        return MAX_SCORE
    excess = (
        abs(float(error.got.flat[error.element]) - float(error.expected.flat[error.element])) / error.bound
    )
    return max(min(excess, MAX_SCORE), 1) if np.isfinite(excess) else MAX_SCORE


def _cause(finding: Finding) -> str:
    """What is wrong, and the traits that it needs, whichever law has found it."""
    error, traits = finding.shrunk.error, in_brief(finding.cause.traits - set(ALL_DTYPES))
    what = error.place.what.rstrip(" 0123456789") if isinstance(error, Mismatch) else type(error).__name__
    return f"{what} with {', '.join(traits)}" if traits else f"{what} in {finding.law}"
