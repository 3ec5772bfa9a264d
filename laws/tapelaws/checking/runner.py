"""Runs one law on one backend. Hypothesis makes the cases, and shrinks one that fails."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

from tapelaws.checking.shrinking import Counterexample, cost, simplified
from tapelaws.laws import Law
from tapelaws.model.backend import Backend, Case
from tapelaws.model.refusals import InvalidArgument, OutOfMemory, Unavailable
from tapelaws.reference.backend import ReferenceBackend

ENTROPY_BYTES = 8192
TRIES_PER_CASE = 100
# Counted in work and not in seconds, so that a seed always ends in the same counterexample.
SHRINKING_BUDGET = 30_000


@dataclass(frozen=True)
class Outcome:
    law: Law
    cases: int
    seconds: float
    found: Counterexample | None = None
    shrunk: Counterexample | None = None


class _Failed(Exception):
    pass


class _Stop(BaseException):
    """Leaves Hypothesis at once, which would take an ordinary exception for a failure to shrink."""


def failure_of(law: Law, backend: Backend, case: Case) -> Counterexample | None:
    """A backend that raises on a law's case fails the law too, unless the machine is to blame."""
    try:
        law.check(backend, case)
    except (Unavailable, OutOfMemory):
        raise
    except Exception as error:
        return Counterexample(case, error)
    return None


class Search:
    def __init__(self, law: Law, backend: Backend, seed: int, effort: float = 1) -> None:
        """`effort` is the share of the usual work to spend on shrinking."""
        self.law, self.backend, self.seed = law, backend, seed
        self.failures: list[Counterexample] = []
        self.effort, self.budget = effort, effort * SHRINKING_BUDGET
        # Drawn inside the test, or Hypothesis would format every case, however large, for its own report.
        test = hypothesis.given(st.data())(lambda data: self._judge(data.draw(law.strategy)))
        self.test: Any = hypothesis.settings(
            phases=(Phase.reuse, Phase.shrink),
            derandomize=False,
            database=InMemoryExampleDatabase(),
            deadline=None,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )(hypothesis.seed(seed)(test))

    def try_case(self, index: int) -> None:
        """Case `index` depends on nothing but the seed and the law.

        Hypothesis's own generation makes six cases in seven by mutating the one before. In a hundred cases,
        that leaves too few fresh draws to meet the rare numbers on which some faults show.
        """
        entropy = random.Random(f"{self.seed} {self.law.id} {index}")
        with suppress(_Failed):
            for _ in range(TRIES_PER_CASE):
                if self.test.hypothesis.fuzz_one_input(entropy.randbytes(ENTROPY_BYTES)) is not None:
                    return
            raise InvalidArgument(f"the strategy of {self.law.id} gave no case in {TRIES_PER_CASE} tries")

    def shrunk(self) -> Counterexample:
        # Hypothesis ends by raising the failure again, or by finding it flaky. Either way it is recorded.
        with suppress(_Stop, Exception):
            self.test()
        best = min(reversed(self.failures), key=Counterexample.size)
        return simplified(best, partial(failure_of, self.law), self.backend, self.effort)

    def _judge(self, case: Case) -> None:
        if self.failures:
            self.budget -= cost(case)
            if self.budget < 0:
                raise _Stop
        if failure := failure_of(self.law, self.backend, case):
            self.budget -= failure.aftermath()
            self.failures.append(failure)
            raise _Failed


class Sampler:
    """The cases that a law of this name and strategy is tried on."""

    def __init__(self, name: str, strategy: st.SearchStrategy[Any], seed: int) -> None:
        self._drawn: list[Case] = []
        collecting = Law(name, "", strategy, lambda _, case: self._drawn.append(case), examples=1)
        self._search = Search(collecting, ReferenceBackend(), seed)

    def case(self, index: int) -> Case:
        self._search.try_case(index)
        return self._drawn.pop()


def check_law(
    law: Law,
    backend: Backend,
    *,
    seed: int,
    examples: int | None = None,
    shrink: bool = True,
    first: Sequence[Case] = (),
    on_case: Callable[[], object] = lambda: None,
) -> Outcome:
    started, search, cases = time.perf_counter(), Search(law, backend, seed), 0
    search.failures += filter(None, (failure_of(law, backend, case) for case in first))
    while cases < (examples or law.examples) and not search.failures:
        search.try_case(cases)
        cases += 1
        on_case()
    found = search.failures[0] if search.failures else None
    shrunk = search.shrunk() if found and shrink else found
    return Outcome(law, len(first) + cases, time.perf_counter() - started, found, shrunk)
