"""Moves a tape's numbers towards where a backend errs most. Hypothesis's `target` does the climbing."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import hypothesis
import numpy as np
from hypothesis import strategies as st

from tapelaws.model.cases import TapeCase

MOST_SOURCES = 6
MAX_DOUBLINGS = 30


class Enough(BaseException):
    """For the measure to raise, to end the climb. Hypothesis would shrink an ordinary exception."""


def rescaled(case: TapeCase, doublings: list[int]) -> TapeCase:
    """Each of the first sources times a power of two."""
    nodes, left = [], iter(doublings)
    for node in case.nodes:
        with np.errstate(all="ignore"):
            nodes.append(
                node
                if node.args
                else replace(
                    node, fields={"value": np.asarray(np.ldexp(node.fields["value"], next(left, 0)))}
                )
            )
    return replace(case, nodes=tuple(nodes))


def climb(case: TapeCase, measure: Callable[[TapeCase], float], cases: int, seed: int, steered: bool) -> None:
    """Measures at most that many variations of `case`."""
    sources = min(sum(not node.args for node in case.nodes), MOST_SOURCES)

    @hypothesis.settings(
        max_examples=cases,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.target),
        derandomize=False,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.seed(seed)
    @hypothesis.given(st.tuples(*[st.integers(-MAX_DOUBLINGS, MAX_DOUBLINGS)] * sources))
    def vary(doublings: tuple[int, ...]) -> None:
        distance = measure(rescaled(case, list(doublings)))
        if steered:
            hypothesis.target(distance)

    with suppress(Enough):
        vary()
