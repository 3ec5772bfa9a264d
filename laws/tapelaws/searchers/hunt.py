"""Looks for the case on which a backend is farthest from the reference. Each trial takes the next law."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tapelaws import laws
from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import chosen
from tapelaws.certify.failures import complaint as certified_complaint
from tapelaws.certify.judging import Deviation
from tapelaws.certify.running import as_law, scenes_of
from tapelaws.certify.subject import Subject
from tapelaws.checking.failures import describe, shown_case
from tapelaws.checking.runner import Search, failure_of
from tapelaws.checking.shrinking import Counterexample, size_of
from tapelaws.formats.case_json import encode_case
from tapelaws.laws import Law
from tapelaws.laws.expect import Difference
from tapelaws.model.backend import Backend, Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import Unsupported
from tapelaws.search import TrialResult
from tapelaws.searchers.rounds import InRounds
from tapelaws.searchers.steering import Enough, climb

SHRINKING_EFFORT = 0.25
MAX_SCORE = 1e9


class Hunt(InRounds):
    """The trainset lists the laws. The options are `backend`, `command`, `level`, `seed`, `cases` and
    `steered`."""

    name, round_size = "hunt", 32
    timeout = Address.timeout

    def propose(
        self,
        first: int,
        history: Sequence[TrialResult],
        student: Any,
        trainset: Sequence[Any],
        **options: Any,
    ) -> list[Callable[[], TrialResult]]:
        address = Address(options.pop("backend"), options.pop("command"), self.timeout)
        # A stride that spreads even a short hunt over all the families of laws.
        stride = next(
            n
            for n in range(max(len(trainset) * 3 // 8, 1), 2 * len(trainset) + 2)
            if np.gcd(n, len(trainset)) == 1
        )
        return [
            partial(trial_of, address, Quarry(trainset[index * stride % len(trainset)], index, **options))
            for index in range(first, first + self.round_size)
        ]


def laws_for(backend: Backend, level: str, patterns: Sequence[str]) -> list[str]:
    if level == "bitwise":
        return [law.id for law in laws.select(*patterns)]
    subject = Subject(backend)
    return [
        law.id
        for law in chosen(*patterns)
        if any(subject.scope.has(*scene.needs) for scene in scenes_of(law, subject))
    ]


@dataclass(frozen=True)
class Quarry:
    law: str
    index: int
    level: str
    seed: int
    cases: int
    steered: bool


class _Trial:
    def __init__(self, backend: Backend, quarry: Quarry) -> None:
        self.backend, self.quarry, self.seed = backend, quarry, quarry.seed * 10**9 + quarry.index
        self.cases, self.distance = 0, 0.0
        self.worst: Case | None = None
        self.search: Search | None = None

    def bit_for_bit(self) -> None:
        """Any distance at all is a finding, so there is no slope to climb."""
        [law] = laws.select(self.quarry.law)
        search = Search(law, self.backend, self.seed, SHRINKING_EFFORT)
        while self.cases < _share(self.quarry.cases, law.examples) and not search.failures:
            search.try_case(self.cases)
            self.cases += 1
        self.search = search if search.failures else None

    def within_bounds(self) -> None:
        """Half the cases are fresh. The rest vary the worst tape among those."""
        [law], subject = chosen(self.quarry.law), Subject(self.backend)
        scenes = [scene for scene in scenes_of(law, subject) if subject.scope.has(*scene.needs)]
        wanted, judge = _share(self.quarry.cases, sum(scene.cases for scene in scenes)), law.judges["correct"]
        strains: list[float] = []
        measured = Law(law.id, "", None, lambda _, case: strains.append(_strain(judge, subject, case)), 1)  # type: ignore[arg-type]

        def measure(case: Case) -> float:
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
            if (strain := strains.pop()) > self.distance:
                self.worst, self.distance = case, strain
            return strain

        drawn: list[Case] = []
        sources = [
            Search(
                Law(scene.name, "", scene.strategy(), lambda _, case: drawn.append(case), 1),
                self.backend,
                self.seed,
            )
            for scene in scenes
        ]
        has_climbed = False
        with suppress(Enough):
            while self.search is None:
                if not has_climbed and 2 * self.cases >= wanted and isinstance(self.worst, TapeCase):
                    has_climbed = True
                    climb(self.worst, measure, wanted - self.cases or 1, self.seed, self.quarry.steered)
                    continue
                sources[self.cases % len(sources)].try_case(self.cases)
                measure(drawn.pop())

    def result(self) -> TrialResult:
        stats: dict[str, Any] = {"law": self.quarry.law, "cases": self.cases}
        if self.search is None:
            return TrialResult(
                candidate_id=self.quarry.law,
                score=self.distance,
                stats=stats,
                candidate_program=_small(self.worst),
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


def _small(case: Case | None) -> Any:
    """A long case that passed is not worth its room in the store."""
    return encode_case(case) if case and max(size_of(case)) <= 500 else None


def _excess(error: Exception) -> float:
    """The error as a multiple of its bound, where that is a number. Every finding scores above 1."""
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
    what = (
        error.reading.what
        if isinstance(error, Deviation)
        else error.read
        if isinstance(error, Difference)
        else type(error).__name__
    )
    if isinstance(case, TapeCase):
        ops = sorted({node.op for node in case.nodes if node.args})
        return f"{what} with {', '.join(ops) or 'leaves alone'}"
    return f"{what} in {getattr(getattr(case, 'spec', None), 'rule', None) or law}"
