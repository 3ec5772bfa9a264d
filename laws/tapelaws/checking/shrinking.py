"""Simplifies a counterexample past where Hypothesis stops: it shrinks choices, and cannot see into a seed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tapelaws.backends.foreign import where_raised
from tapelaws.backends.process import Died, Hung
from tapelaws.checking import simpler_runs, simpler_tapes
from tapelaws.model.backend import Backend, Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.search_cases import SearchCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.model.training_cases import TrainingCase
from tapelaws.reference.backend import ReferenceBackend

# These three are in the units of `cost`.
BUDGET = 20_000
COST_OF_A_HANG = 1000
COST_OF_A_RESTART = 300
PASSES: Mapping[type, Sequence[Callable[[Any], Iterator[Case]]]] = {
    TapeCase: simpler_tapes.PASSES,
    OptimizerCase: simpler_runs.PASSES,
}


@dataclass(frozen=True)
class Counterexample:
    case: Case
    error: Exception

    def size(self) -> tuple[int, int]:
        return size_of(self.case)

    def aftermath(self) -> int:
        """What it costs to wait for a process and to start another."""
        if isinstance(self.error, Hung):
            return COST_OF_A_HANG
        return COST_OF_A_RESTART if isinstance(self.error, Died) else 0


def size_of(case: Case) -> tuple[int, int]:
    """Its nodes, calls, steps or batches, and its cells or tokens."""
    if isinstance(case, TapeCase):
        return len(case.nodes), sum(node.fields["value"].size for node in case.nodes if not node.args)
    if isinstance(case, SearchCase):
        return len(case.scores), len(case.stops)
    if isinstance(case, TrainingCase):
        # A transformer's layer has about 12 square matrices' worth of weights.
        return case.steps, 12 * case.settings.layers * case.settings.width**2
    if isinstance(case, ShardCase):
        return case.batches, 0 if isinstance(case.source, str) else sum(map(len, case.source.values()))
    return len(case.calls), sum(param.size for param in case.params)


def cost(case: Case) -> int:
    """Roughly how long a law takes on `case`, in no particular unit."""
    length, cells = size_of(case)
    if isinstance(case, TrainingCase | SearchCase):
        return 200 * length
    return 10 + (length // 2 if isinstance(case, TapeCase) else 2 * length) + cells // 50


def simplified(
    best: Counterexample,
    failure_of: Callable[[Backend, Case], Counterexample | None],
    backend: Backend,
    effort: float = 1,
) -> Counterexample:
    """Takes any simpler case that the backend fails. The reference must pass it, or it is outside the law."""
    budget, reference = effort * BUDGET, ReferenceBackend()
    for simpler in PASSES.get(type(best.case), ()):
        candidates = simpler(best.case)
        while budget > 0 and (candidate := next(candidates, None)):
            budget -= cost(candidate)
            failure = None if failure_of(reference, candidate) else failure_of(backend, candidate)
            if failure is None:
                continue
            budget -= failure.aftermath()
            if _origin(failure.error) == _origin(best.error):
                best, candidates = failure, simpler(candidate)
    return best


def _origin(error: Exception) -> tuple[type, type, str]:
    """Or one exception in a backend could be traded for another, which the shrinking itself has caused."""
    return type(error), type(error.__cause__), where_raised(error.__cause__)
