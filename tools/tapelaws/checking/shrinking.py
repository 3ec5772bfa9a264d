"""Makes a failing case as plain as it can be while it fails in the same way, and finds what it needs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from hashlib import sha256
from itertools import chain, islice

from tapelaws.backends.process import Died, Hung
from tapelaws.backends.remote import Remote
from tapelaws.checking.cutting import lone_nodes
from tapelaws.checking.findings import Cause, Control
from tapelaws.checking.graded import GradedLaw, Verdict
from tapelaws.checking.judging import TRIES_AT_A_SAVED_CASE, Failure, covers, judged_afresh, why_unjudgeable
from tapelaws.checking.kinds import cost, kind_of
from tapelaws.checking.reshaping import with_fitting_directions, with_own_dtypes
from tapelaws.checking.sampling import Drawn, hypothesis_test
from tapelaws.checking.sites import names_in
from tapelaws.checking.subject import Subject
from tapelaws.checking.traits import Traits, are_among, by_owner, common, traits_at
from tapelaws.formats.case_json import encode_case
from tapelaws.laws.expect import Mismatch
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import Unavailable
from tapelaws.model.tensors import ALL_DTYPES, DTYPES
from tapelaws.strategies.tape_samples import with_cotangents_as_factors

# Counted in the units of `cost` and not in seconds, so that a seed always ends in the same case.
BUDGET = 25_000
LEAST_TRIES = 8
"""At a case as large as the first. Each that succeeds leaves more of the budget for the next."""
COST_OF_A_RESTART = 1000
TRIES_AT_REPEATING = 4
MOST_CONTROLS_TRIED = 24
MOST_CONTROLS_THAT_MAY_CRASH = 3


def _digest(case: Case) -> bytes:
    return sha256(json.dumps(encode_case(case)).encode()).digest()


class _Failed(Exception):
    pass


class _Stop(BaseException):
    """Leaves Hypothesis at once, which would take an ordinary exception for a failure to shrink."""


class Shrinker:
    def __init__(
        self, law: GradedLaw, level: str, subject: Subject, known: Sequence[Cause], effort: float
    ) -> None:
        """It steps around the `known` causes, or a new fault could shrink into one that is waived."""
        self._law, self._level, self._subject, self._known = law, level, subject, known
        self._effort, self._budget = effort, 0.0
        self._tries, self._tried = TRIES_AT_REPEATING if level == "repeatable" else 1, set[bytes]()

    def again(self, case: Case) -> Failure | None:
        outcome = judged_afresh(self._law, self._level, self._subject, case, self._tries)
        if not isinstance(outcome, Failure):
            return None
        self._budget -= COST_OF_A_RESTART * isinstance(outcome.error, Hung | Died)
        return outcome

    def isolated(self, failure: Failure) -> Failure:
        """The oldest op that fails by itself, if there is one.

        A wrong number looks otherwise once it has gone through more ops, so any counts as the same failure.
        """
        for lone in filter(None, map(self._sendable, lone_nodes(failure.case) if self._law.kind else ())):
            if other := self.again(lone):
                are_numbers = all(isinstance(one.error, Mismatch) for one in (failure, other))
                if are_numbers or other.manner == failure.manner:
                    return other
        return failure

    def shrunk(self, failure: Failure, drawn: Drawn | None) -> Failure:
        best, passes = failure, kind_of(failure.case).passes
        with self._hurried(failure):
            # Our own passes know tapes and runs, but not what else a law of `check` asks of its cases.
            if drawn and drawn.case is failure.case and not (self._law.kind and passes):
                best = self._by_hypothesis(best, drawn)
            self._budget = self._effort * max(BUDGET, LEAST_TRIES * cost(best.case))
            for simpler in passes:
                candidates = simpler(best.case)
                while self._budget > 0 and (candidate := next(candidates, None)):
                    if found := self._fails_like(best, candidate):
                        best, candidates = found, simpler(found.case)
        if isinstance(best.error, Hung) and best is not failure:
            # In a hurry, a case that is only slow seems to hang.
            return self._like(best, self.again(best.case)) or failure
        return best

    def recurs(self, shrunk: Failure) -> bool:
        """A hang is not waited out once more."""
        if isinstance(shrunk.error, Hung):
            return True
        return not isinstance(
            judged_afresh(self._law, self._level, self._subject, shrunk.case, self._tries), Verdict
        )

    def traits_needed(self, shrunk: Failure) -> Traits:
        """Those that no variation of the case can lose and still fail."""
        if not self._law.kind:
            return names_in(shrunk.case)
        needed = traits_at(shrunk.sites)
        # A dtype is needed only where there is another of its kind to do without it.
        for kind in (DTYPES, ALL_DTYPES):
            if len(set(self._subject.hello().dtypes) & set(kind)) < 2:
                needed -= set(kind)
        with self._hurried(shrunk):
            for variation in kind_of(shrunk.case).variations(shrunk.case):
                if not (case := self._sendable(variation)):
                    continue
                left = common(needed, kind_of(case).sites(case))
                # With no op left, a waiver would cover every case.
                keeps_an_op = set(by_owner(left)) - {""} or not names_in(shrunk.case)
                if left != needed and keeps_an_op and self._like(shrunk, self.again(case), loosely=True):
                    needed = left
        return needed

    def control(self, shrunk: Failure, traits: Traits) -> Control | None:
        """A case that has these traits and not this fault. If there is one, the fault is narrower than they
        are. Where an older fault fails all such cases, one that has only that fault will do."""
        kind, fallback = kind_of(shrunk.case), None

        def alike(case: Case) -> Iterator[Case]:
            others = filter(None, map(self._sendable, kind.variations(case) if self._law.kind else ()))
            return (other for other in others if are_among(traits, kind.sites(other)))

        # It takes two changes to get away from two faults.
        cases = chain(alike(shrunk.case), chain.from_iterable(map(alike, alike(shrunk.case))))
        most = MOST_CONTROLS_THAT_MAY_CRASH if isinstance(shrunk.error, Hung | Died) else MOST_CONTROLS_TRIED
        self._tried = {_digest(shrunk.case)}
        with self._hurried(shrunk):
            for case in islice(filter(self._is_new, cases), most):
                # A fault that comes and goes must not pass by luck here, and seem to spread later.
                outcome = judged_afresh(self._law, self._level, self._subject, case, TRIES_AT_A_SAVED_CASE)
                if isinstance(outcome, Verdict) and outcome.conclusive:
                    return Control(case)
                if isinstance(outcome, Failure) and not fallback and self._has_only_others(outcome, shrunk):
                    fallback = Control(case, tuple(outcome.ways()))
        return fallback

    def _has_only_others(self, failure: Failure, shrunk: Failure) -> bool:
        others = [one for one in self._known if not (one.is_fatal or covers(shrunk.manner, one.manner))]
        return all(any(one.explains(way) for one in others) for way in failure.ways())

    def _is_new(self, case: Case) -> bool:
        count = len(self._tried)
        self._tried.add(_digest(case))
        return len(self._tried) > count

    def _hurried(self, failure: Failure) -> AbstractContextManager[None]:
        if isinstance(failure.error, Hung) and isinstance(self._subject.backend, Remote):
            return self._subject.backend.impatient()
        return nullcontext()

    def _sendable(self, case: Case) -> Case | None:
        """In the form that the backend takes, if the law can judge it and the backend has declared it."""
        if isinstance(case, TapeCase):
            case = with_fitting_directions(with_own_dtypes(case))
        if self._law.kind and isinstance(case, TapeCase):
            case = with_cotangents_as_factors(case, self._subject.scope)
        is_fit = not why_unjudgeable(self._law, self._level, case, self._subject.hello())
        return case if is_fit and (not self._law.kind or self._subject.admits(case)) else None

    def _like(self, failure: Failure, other: Failure | None, loosely: bool = False) -> Failure | None:
        """The way in which `other` fails as `failure` does, unless a known cause explains that."""
        for way in other.ways() if other else ():
            is_alike = covers(way.manner, failure.manner) or (loosely and covers(failure.manner, way.manner))
            is_known = any(one.explains(way) for one in self._known)
            if is_alike and way.origin == failure.origin and not is_known:
                return way
        return None

    def _fails_like(self, best: Failure, candidate: Case) -> Failure | None:
        self._budget -= cost(candidate)
        if not self._is_new(candidate):
            return None
        other = self.again(case) if (case := self._sendable(candidate)) else None
        return self._like(best, other)

    def _by_hypothesis(self, failure: Failure, drawn: Drawn) -> Failure:
        """It shrinks the choices from which the case was made."""
        failures, self._budget = [failure], self._effort * BUDGET

        def body(case: Case) -> None:
            self._budget -= cost(case)
            if self._budget < 0:
                raise _Stop
            try:
                other = self.again(case) if not self._law.kind or self._subject.admits(case) else None
            except Unavailable as error:
                raise _Stop(error) from None
            if way := self._like(failure, other):
                failures.append(way)
                raise _Failed

        test = hypothesis_test(drawn.strategy, body)
        try:
            with suppress(_Failed):
                test.hypothesis.fuzz_one_input(drawn.entropy)
            # Hypothesis ends by raising the failure again, or by finding it flaky. Either way it is recorded.
            with suppress(Exception):
                if len(failures) > 1:
                    test()
        except _Stop as stop:
            if stop.args:
                raise stop.args[0] from None
        return min(reversed(failures), key=Failure.size)
