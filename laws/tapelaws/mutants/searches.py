"""Faults in the runner of searches."""

from dataclasses import replace
from typing import Any

from tapelaws.mutants.registry import mutant
from tapelaws.search import TrialResult
from tapelaws.search.runner import Runner
from tapelaws.search.store import Stored


@mutant("state_starts_afresh", caught_by="search.resume")
class StateStartsAfresh(Runner):
    """A resumed search keeps its trials, but begins a new state."""

    def resumed(self, stored: Stored) -> Any:
        super().resumed(stored)
        return self.searcher.init_session(*self.given)[0]


@mutant("stored_version_ignored", caught_by="search.state_version")
class StoredVersionIgnored(Runner):
    """The stored state is taken to have the searcher's present version."""

    def resumed(self, stored: Stored) -> Any:
        _, version = self.searcher.serialize_state(self.searcher.init_session(*self.given)[0])
        return super().resumed(replace(stored, version=version))


@mutant("unknown_stats_dropped", caught_by="search.open_stats")
class UnknownStatsDropped(Runner):
    """Only the stats that the runner knows are kept."""

    def recorded(self, trial: TrialResult) -> TrialResult:
        return super().recorded(
            replace(trial, stats={key: value for key, value in (trial.stats or {}).items() if key == "score"})
        )
