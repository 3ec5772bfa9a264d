"""One trial of a hunt: some cases of one law, and what is made of a finding."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapelaws import laws
from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import chosen
from tapelaws.certify.failures import complaint as certified_complaint
from tapelaws.certify.judging import Deviation
from tapelaws.certify.running import as_law, supported_scenes
from tapelaws.certify.subject import Subject
from tapelaws.checking.failures import describe, shown_case
from tapelaws.checking.runner import Sampler, Search, failure_of
from tapelaws.checking.shrinking import Counterexample, size_of
from tapelaws.formats.case_json import decode_case, encode_case
from tapelaws.laws import Law
from tapelaws.laws.expect import Difference
from tapelaws.model.backend import Backend, Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import Unsupported
from tapelaws.search import TrialResult
from tapelaws.searchers.distance import distance
from tapelaws.searchers.steering import Enough, Measured, climb

SHRINKING_EFFORT = 0.25
MAX_SCORE = 1e9
# A trial hands its farthest tape on only if it is this many times as far as the one that it was given.
LEAST_RISE = 1.05


@dataclass(frozen=True)
class Quarry:
    law: str
    index: int
    level: str
    seed: int
    cases: int
    steered: bool
    summit: dict[str, Any] | None = None
    """The `case` that an earlier trial has climbed to, and its `distance`."""
    fresh_share: float = 1 / 3


class _Trial:
    def __init__(self, backend: Backend, quarry: Quarry) -> None:
        self.backend, self.quarry, self.seed = backend, quarry, quarry.seed * 10**9 + quarry.index
        self.cases, self.strain = 0, 0.0
        self.worst: Case | None = None
        self.search: Search | None = None
        self.tapes: list[Measured] = []
        """Those that have passed, and are fit to climb from."""

    def bit_for_bit(self) -> None:
        """Any distance at all is a finding, so there is no slope to climb."""
        [law] = laws.select(self.quarry.law)
        search = Search(law, self.backend, self.seed, SHRINKING_EFFORT)
        while self.cases < _share(self.quarry.cases, law.examples) and not search.failures:
            search.try_case(self.cases)
            self.cases += 1
        self.search = search if search.failures else None

    def within_bounds(self) -> None:
        """The first cases are fresh. The rest climb from one of those, or from an earlier summit."""
        [law], subject = chosen(self.quarry.law), Subject(self.backend)
        scenes = supported_scenes(law, subject)
        wanted, judge = _share(self.quarry.cases, sum(scene.cases for scene in scenes)), law.judges["correct"]
        strains: list[float] = []
        measured = Law(law.id, "", None, lambda _, case: strains.append(_strain(judge, subject, case)), 1)  # type: ignore[arg-type]

        def attempt(case: Case) -> None:
            if self.cases >= wanted:
                raise Enough
            self.cases += 1
            if failure := failure_of(measured, self.backend, case):
                self.search = Search(
                    as_law(law.id, judge, subject, scenes[0].strategy()),
                    self.backend,
                    self.seed,
                    SHRINKING_EFFORT,
                )
                self.search.failures.append(failure)
                raise Enough
            if (strain := strains.pop()) > self.strain:
                self.worst, self.strain = case, strain

        def measure(case: TapeCase) -> float:
            attempt(case)
            self.tapes.append(Measured(case, distance(subject, case) if self.quarry.steered else 0))
            return self.tapes[-1].distance

        samplers = [Sampler(scene.name, scene.strategy(), self.seed) for scene in scenes]
        with suppress(Enough):
            while self.cases < self.quarry.fresh_share * wanted or not self.tapes:
                case = samplers[self.cases % len(samplers)].case(self.cases)
                if isinstance(case, TapeCase) and size_of(case)[1] and _is_small(case):
                    measure(case)
                else:
                    attempt(case)
            starts = [*self.tapes, *self._inherited()]
            climb(starts, measure, np.random.default_rng(self.seed), self.quarry.steered)

    def _inherited(self) -> Iterator[Measured]:
        if (summit := self.quarry.summit) and isinstance(case := decode_case(summit["case"]), TapeCase):
            yield Measured(case, summit["distance"])

    def _to_hand_on(self) -> dict[str, Any]:
        top = max(self.tapes, key=lambda one: one.distance, default=None)
        before = self.quarry.summit["distance"] if self.quarry.summit else 0
        if top is None or top.distance <= LEAST_RISE * before:
            return {}
        return {"summit": {"case": encode_case(top.case), "distance": top.distance}}

    def result(self) -> TrialResult:
        stats: dict[str, Any] = {"law": self.quarry.law, "cases": self.cases}
        if self.search is None:
            return TrialResult(
                candidate_id=self.quarry.law,
                score=self.strain,
                stats=stats | self._to_hand_on(),
                candidate_program=encode_case(self.worst) if self.worst and _is_small(self.worst) else None,
            )
        found, shrunk, name = self.search.failures[0], self.search.shrunk(), self.backend.hello().name
        if self.quarry.level == "bitwise":
            text = describe(self.search.law, name, found, shrunk)
        else:
            setting, statements = shown_case(found, shrunk, with_profile=False)
            text = "\n  ".join(
                [
                    f"{self.quarry.law} is not correct on {name} ({setting})",
                    *statements,
                    *certified_complaint(shrunk.case, shrunk.error),
                ]
            )
        stats |= {"cause": _cause(self.quarry.law, shrunk), "failure": text, "size": shrunk.size()}
        return TrialResult(
            candidate_id=self.quarry.law,
            score=_excess(found.error),
            stats=stats,
            candidate_program=encode_case(shrunk.case),
        )


def trial_of(address: Address, quarry: Quarry) -> TrialResult:
    with address.opened() as backend:
        trial = _Trial(backend, quarry)
        (trial.bit_for_bit if quarry.level == "bitwise" else trial.within_bounds)()
        return trial.result()


def _share(cases: int, usual: int) -> int:
    """A law that usually has few cases has slow ones."""
    return cases if usual >= 25 else max(cases * usual // 200, 1)


def _strain(judge: Callable[[Subject, Any], Any], subject: Subject, case: Case) -> float:
    try:
        return float(judge(subject, case).strain)
    except Unsupported:
        return 0


def _is_small(case: Case) -> bool:
    """A long case that passed is not worth its room in the store, nor its time in a climb."""
    return max(size_of(case)) <= 500


def _excess(error: Exception) -> float:
    """The error as a multiple of its bound, where that is a number. Every finding scores 1 or more."""
    if (
        isinstance(error, Deviation)
        and error.bound
        and np.isfinite(excess := abs(float(error.got) - error.expected) / error.bound)
    ):
        return max(min(float(excess), MAX_SCORE), 1)
    return MAX_SCORE


def _cause(law: str, shrunk: Counterexample) -> str:
    """What is left of a shrunk case is what its fault needs, whichever law found it."""
    case, error = shrunk.case, shrunk.error
    if isinstance(error, Deviation):
        what = error.reading.what
    elif isinstance(error, Difference):
        what = error.read
    else:
        what = type(error).__name__
    if isinstance(case, TapeCase):
        ops = sorted({node.op for node in case.nodes if node.args})
        return f"{what} with {', '.join(ops) or 'leaves alone'}"
    return f"{what} in {getattr(getattr(case, 'spec', None), 'rule', None) or law}"
