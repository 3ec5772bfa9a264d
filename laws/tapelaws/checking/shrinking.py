"""Simplifies a counterexample past where Hypothesis stops: it shrinks choices, and cannot see into a seed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tapelaws.checking import simpler_runs, simpler_tapes
from tapelaws.model.backend import Backend, Case
from tapelaws.model.cases import TapeCase
from tapelaws.reference.backend import ReferenceBackend

BUDGET = 20_000


@dataclass(frozen=True)
class Counterexample:
    case: Case
    error: Exception

    def size(self) -> tuple[int, int]:
        return size_of(self.case)


def size_of(case: Case) -> tuple[int, int]:
    """Its nodes or calls, and its cells."""
    if isinstance(case, TapeCase):
        return len(case.nodes), sum(node.fields["value"].size for node in case.nodes if not node.args)
    return len(case.calls), sum(param.size for param in case.params)


def cost(case: Case) -> int:
    """Roughly how long a law takes on `case`, in no particular unit."""
    length, cells = size_of(case)
    return 10 + (length // 2 if isinstance(case, TapeCase) else 2 * length) + cells // 50


def simplified(
    best: Counterexample, failure_of: Callable[[Backend, Case], Counterexample | None], backend: Backend
) -> Counterexample:
    """Takes any simpler case that the backend fails. The reference must pass it, or it is outside the law."""
    budget, reference = BUDGET, ReferenceBackend()
    passes: Sequence[Callable[[Any], Iterator[Case]]] = (
        simpler_tapes.PASSES if isinstance(best.case, TapeCase) else simpler_runs.PASSES
    )
    for simpler in passes:
        candidates = simpler(best.case)
        while budget > 0 and (candidate := next(candidates, None)):
            budget -= cost(candidate)
            failure = None if failure_of(reference, candidate) else failure_of(backend, candidate)
            if failure and type(failure.error) is type(best.error):
                best, candidates = failure, simpler(candidate)
    return best
