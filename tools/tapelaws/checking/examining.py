"""Judges each case at every level, and keeps count. A failure that nothing known explains is a finding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tapelaws.backends.process import Died, Hung
from tapelaws.checking.cutting import stepped_around
from tapelaws.checking.findings import Cause, Finding
from tapelaws.checking.graded import HOLDS, LEVELS, GradedLaw, Verdict
from tapelaws.checking.judging import Declined, Failure, judged
from tapelaws.checking.kinds import sites_of
from tapelaws.checking.outcomes import ULP_BUCKETS, Outcome, Tally
from tapelaws.checking.sampling import Drawn
from tapelaws.checking.shrinking import Shrinker
from tapelaws.checking.sites import names_in, ops_in
from tapelaws.checking.subject import Subject
from tapelaws.checking.traits import are_among
from tapelaws.laws.expect import Mismatch
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import Refusal

# A backend that compiles gets a quarter of the tapes, and each with four sets of values.
VALUES_A_STRUCTURE = 4
MOST_UNREQUIRED_FAILURES = 10
"""Then a level that nobody has required is tried no more."""
MOST_OPS_OF_A_LONE_CASE = 2
"""The op, and for a backend that takes no seed, a product with one."""


@dataclass(frozen=True)
class Plan:
    seed: int
    require: str = "correct"
    scale: float = 1
    size: str = "large"
    """Of the largest cases."""
    examples: int | None = None
    """The cases of each family, in place of its own number."""
    effort: float = 1
    """The share of the usual work that goes into shrinking."""
    most_findings: int = 12
    """A law stops at so many."""
    corpus: Mapping[str, Sequence[Case]] = field(default_factory=dict)
    """For some laws, cases to try first."""
    waived: tuple[Cause, ...] = ()
    waived_laws: frozenset[tuple[str, str]] = frozenset()
    """Laws and levels at which any failure is waived."""
    finds_controls: bool = False
    """Only new waivers need them, and the search is slow."""

    def requires(self, level: str) -> bool:
        return level == HOLDS or LEVELS.index(level) <= LEVELS.index(self.require)


def cases_a_draw(law: GradedLaw, subject: Subject) -> int:
    return VALUES_A_STRUCTURE if law.kind is TapeCase and subject.scope.has("compiles") else 1


@dataclass(frozen=True)
class _Fault:
    """A case that has failed, or would."""

    is_waived: bool
    has_answer: bool = False

    def count(self, tally: Tally) -> None:
        tally.waived += self.is_waived
        tally.failed += not self.is_waived


class Run:
    """One law on one backend."""

    def __init__(self, law: GradedLaw, subject: Subject, plan: Plan) -> None:
        self.law, self.subject, self.plan = law, subject, plan
        self.outcome = Outcome(law.id, {level: Tally() for level in law.judges})

    def examine(self, case: Case, drawn: Drawn | None = None) -> Verdict | None:
        """Gives the verdict of the lowest level, if the case has passed it."""
        self.outcome.cases += 1
        before, by_dtype = replace(self.outcome.first), self.outcome.by_dtype
        first = self._at_level(self.law.lowest, case, drawn)
        if dtype := getattr(case, "dtype", ""):
            by_dtype[dtype] = by_dtype.get(dtype, Tally()) + self.outcome.first - before
        for level, tally in list(self.outcome.tallies.items())[1:]:
            if isinstance(first, Declined):
                self._count_decline(tally, first)
            elif isinstance(first, _Fault) and level == "bitwise":  # What is not correct has other bits too.
                first.count(tally)
            elif tally.failed >= MOST_UNREQUIRED_FAILURES and not self.plan.requires(level):
                continue
            elif isinstance(first, Verdict) or first.has_answer:
                self._at_level(level, case, drawn)
        return first if isinstance(first, Verdict) else None

    def _at_level(self, level: str, case: Case, drawn: Drawn | None) -> Verdict | Declined | _Fault:
        tally, outcome = self.outcome.tallies[level], self._tried(level, case, drawn)
        if isinstance(outcome, _Fault):
            outcome.count(tally)
        elif isinstance(outcome, Declined):
            self._count_decline(tally, outcome)
        else:
            tally.passed += outcome.conclusive
            tally.inconclusive += not outcome.conclusive
            self.outcome.first_doubt = self.outcome.first_doubt or outcome.doubt
            if outcome.ulps is not None:
                self.outcome.ulps[next(bucket for bucket in ULP_BUCKETS if outcome.ulps <= bucket)] += 1
        return outcome

    def _tried(self, level: str, case: Case, drawn: Drawn | None) -> Verdict | Declined | _Fault:
        if fatal := self._fatal_cause(level, case):
            self._note_own_waived_fault(fatal)
            return self._explained(level, case, fatal)
        outcome = judged(self.law, level, self.subject, case)
        return self._failed(level, outcome, drawn) if isinstance(outcome, Failure) else outcome

    def _count_decline(self, tally: Tally, declined: Declined) -> None:
        if declined.is_our_adapters:
            tally.uncovered += 1
            self.outcome.too_old = self.outcome.too_old or declined.reason
        else:
            tally.declined += 1
            self.outcome.first_decline = self.outcome.first_decline or declined.reason

    def _known(self, level: str) -> list[Cause]:
        causes = (*self.plan.waived, *(finding.cause for finding in self.outcome.findings))
        return [cause for cause in causes if cause.level == level]

    def _fatal_cause(self, level: str, case: Case) -> Cause | None:
        if not (self.law.kind and (fatal := [cause for cause in self._known(level) if cause.is_fatal])):
            return None
        sites = sites_of(case)
        return next((cause for cause in fatal if are_among(cause.traits, sites)), None)

    def _failed(self, level: str, failure: Failure, drawn: Drawn | None) -> _Fault:
        has_answer = isinstance(failure.error, Mismatch)
        if (self.law.id, level) in self.plan.waived_laws:
            self.outcome.was_cut_short |= isinstance(failure.error, Hung | Died)
            self.outcome.has_a_waived_fault |= level == self.law.lowest
            return _Fault(is_waived=True, has_answer=has_answer)
        if level != self.law.lowest and isinstance(failure.error, Refusal):
            return self._failed(self.law.lowest, failure, None)  # A crash on a second run is still a crash.
        if not self.plan.requires(level):
            return _Fault(is_waived=False, has_answer=has_answer)
        # In a longer tape, one fault shows in many ways. There, the first is taken to explain the others.
        ways = failure.ways() if ops_in(failure.case) <= MOST_OPS_OF_A_LONE_CASE else [failure]
        causes = [self._cause_of(level, way, drawn) for way in ways if not self.outcome.was_cut_short]
        for cause in causes:
            self._note_own_waived_fault(cause)
        is_waived = bool(causes) and all(cause in self.plan.waived for cause in causes)
        if causes:
            is_waived &= self._explained(level, failure.case, causes[0]).is_waived
        return _Fault(is_waived, has_answer)

    def _note_own_waived_fault(self, cause: Cause) -> None:
        if cause in self.plan.waived and cause.level == self.law.lowest:
            self.outcome.has_a_waived_fault |= self.law.blame(self.law.id, cause.traits) == self.law.id

    def _explained(self, level: str, case: Case, cause: Cause) -> _Fault:
        """One fault may hide another, so the rest of the tape is judged without the nodes that have it."""
        is_waived = cause in self.plan.waived
        if self.outcome.was_cut_short or not self.law.kind:
            return _Fault(is_waived)
        rest = stepped_around(case, sites_of(case), cause.traits, self.subject.scope.has("seed"))
        if rest and self.subject.admits(rest) and isinstance(other := self._tried(level, rest, None), _Fault):
            is_waived &= other.is_waived
        return _Fault(is_waived)

    def _cause_of(self, level: str, failure: Failure, drawn: Drawn | None) -> Cause:
        known = self._known(level)
        if cause := next((cause for cause in known if cause.explains(failure)), None):
            return cause
        effort = self.plan.effort / cases_a_draw(self.law, self.subject)
        shrinker = Shrinker(self.law, level, self.subject, known, effort)
        lone = shrinker.isolated(failure) if effort or known else failure
        if cause := next((cause for cause in known if cause.explains(lone)), None):
            return cause
        shrunk = shrinker.shrunk(lone, drawn) if effort else lone
        traits = shrinker.traits_needed(shrunk) if effort else names_in(shrunk.case)
        recurs = not effort or shrinker.recurs(shrunk)
        cause = Cause(level, shrunk.manner, traits)
        control = shrinker.control(shrunk, traits) if self.plan.finds_controls else None
        blamed = self.law.id if level == "ordered" else self.law.blame(self.law.id, traits)
        self.outcome.findings.append(Finding(blamed, self.law.id, cause, failure, shrunk, recurs, control))
        # A law of many ops meets the faults of each, and must get past those to find its own.
        weight = sum(1 if one.law == self.law.id else 1 / 8 for one in self.outcome.findings)
        self.outcome.was_cut_short = weight >= self.plan.most_findings
        return cause
