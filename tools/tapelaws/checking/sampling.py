"""The one source of cases. Case number i depends on nothing but the seed and the name of its family.

Hypothesis's own generation makes six cases in seven by mutating the one before. In a hundred cases, that
leaves too few fresh draws to meet the rare numbers on which some faults show.
"""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

from tapelaws.model.backend import Case
from tapelaws.model.refusals import Refusal, Unavailable, internal_error
from tapelaws.strategies.recipes import Bytes, NoCase, has_recipe

ENTROPY_BYTES = 8192
TRIES_PER_CASE = 100


class Drawn(NamedTuple):
    case: Case
    strategy: st.SearchStrategy[Any]
    entropy: bytes
    """From these two, Hypothesis draws the case again."""


class Sampler:
    def __init__(
        self,
        name: str,
        strategy: st.SearchStrategy[Any],
        seed: int,
        is_wanted: Callable[[Case], bool] = lambda _: True,
        tries: int = TRIES_PER_CASE,
    ) -> None:
        self._tries = tries
        self._name, self._strategy, self._seed, self._is_wanted = name, strategy, seed, is_wanted

    def drawn(self, index: int) -> Drawn:
        """Raises `NoCase` if try after try leads to none."""
        source = random.Random(f"{self._seed} {self._name} {index}")
        for _ in range(self._tries):
            entropy = source.randbytes(ENTROPY_BYTES)
            try:
                if self._is_wanted(case := self._case_of(entropy)):
                    return Drawn(case, self._strategy, entropy)
            except NoCase:
                continue
            except Unavailable:
                raise
            except Refusal as error:
                raise internal_error(error) from error
        raise NoCase(f"the strategy of {self._name} gave no case in {self._tries} tries")

    def _case_of(self, entropy: bytes) -> Any:
        if has_recipe(self._strategy):
            return Bytes(entropy)(self._strategy)
        cases: list[Case] = []
        hypothesis_test(self._strategy, cases.append).hypothesis.fuzz_one_input(entropy)
        if not cases:
            raise NoCase
        return cases[0]


def hypothesis_test(strategy: st.SearchStrategy[Any], body: Callable[[Case], None]) -> Any:
    """It generates nothing itself. Once `fuzz_one_input` has met a failure, a call to it shrinks that."""
    # Drawn inside the test, or Hypothesis would format every case, however large, for its own report.
    test = hypothesis.given(st.data())(lambda data: body(data.draw(strategy)))
    return hypothesis.settings(
        phases=(Phase.reuse, Phase.shrink),
        derandomize=False,
        database=InMemoryExampleDatabase(),
        deadline=None,
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )(hypothesis.seed(0)(test))
