"""Moves a tape's numbers towards where a backend errs most.

A climb goes in rounds. Each round picks a few moves, Hypothesis's `target` finds how far to take each, and
the next round starts from the farthest tape so far. While no tape is any distance away, it starts from any.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import hypothesis
import numpy as np
from hypothesis import strategies as st

from tapelaws.model.cases import TapeCase
from tapelaws.searchers.moves import MAX_AMOUNT, Move, any_move, moved

MOVES_IN_A_ROUND = 3
CASES_IN_A_ROUND = 24
# Hypothesis also draws the constants of whatever modules are imported, but none below 100. So these amounts
# are the same in every process.
_AMOUNT = st.integers(-MAX_AMOUNT, MAX_AMOUNT)


class Measured(NamedTuple):
    case: TapeCase
    distance: float


class Enough(BaseException):
    """For the measure to raise, to end the climb. Hypothesis would shrink an ordinary exception."""


def climb(
    starts: Sequence[Measured], measure: Callable[[TapeCase], float], rng: np.random.Generator, steered: bool
) -> NoReturn:
    """Goes on until `measure` raises. Unsteered, it makes the same moves, and never looks at a distance."""
    top = max(starts, key=lambda one: one.distance)
    while True:
        start = top if steered and top.distance else starts[int(rng.integers(len(starts)))]
        moves = [any_move(start.case, rng) for _ in range(MOVES_IN_A_ROUND)]
        tried = _round(start, moves, measure, int(rng.integers(2**32)), steered)
        top = max([top, *tried], key=lambda one: one.distance)


def _round(
    start: Measured, moves: Sequence[Move], measure: Callable[[TapeCase], float], seed: int, steered: bool
) -> list[Measured]:
    tried: list[Measured] = []

    @hypothesis.settings(
        max_examples=CASES_IN_A_ROUND,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.target),
        derandomize=False,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.seed(seed)
    @hypothesis.given(st.tuples(*[_AMOUNT] * len(moves)))
    def vary(amounts: tuple[int, ...]) -> None:
        if any(amounts):
            tried.append(Measured(case := moved(start.case, moves, amounts), measure(case)))
        if steered:
            hypothesis.target(tried[-1].distance if any(amounts) else start.distance)

    vary()
    return tried
