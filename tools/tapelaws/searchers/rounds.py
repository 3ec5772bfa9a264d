"""A searcher whose trials can run side by side.

A proposal depends only on a fixed part of the history, which ends at the trial's horizon. So no result
depends on the number of workers, or on which finishes first. All that is needed to go on is in the stored
trials, so a checkpoint never grows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TypeAlias

from tapelaws.checking.workers import Workers
from tapelaws.search import Continue, TrialResult, VersionMismatch, run

History: TypeAlias = Sequence[TrialResult]
Work: TypeAlias = Callable[[], TrialResult]
STATE_VERSION = 1
# Enough to keep workers busy behind a slow trial, and little to lose if the run is killed.
MOST_TRIALS_AHEAD = 256


class InRounds(ABC):
    name: str
    libraries: tuple[str, ...] = ()
    """The distributions whose version can change a trial."""

    def __init__(self, trials: int, workers: Workers | None = None) -> None:
        self.planned, self.workers = trials, workers or Workers()
        self.has_stepped = False
        self._history: list[TrialResult] = []
        self._waiting: dict[int, Work] = {}

    @abstractmethod
    def horizon(self, index: int, trainset: Sequence[Any], **options: Any) -> int:
        """How many of the first trials that trial may depend on. It starts as soon as those are in."""

    @abstractmethod
    def propose(self, index: int, history: History, student: Any, trainset: Any, **options: Any) -> Work:
        """The work of a trial, given the history up to its horizon. It must be able to travel to a worker."""

    def versions(self) -> dict[str, str]:
        found = {}
        for library in self.libraries:
            with suppress(PackageNotFoundError):  # It is run from its source.
                found[library] = version(library)
        return found

    def compile(
        self, student: Any, trainset: Sequence[Any], metric: None, **options: Any
    ) -> tuple[Any, dict[str, Any]]:
        best = run(self, student, trainset, metric, folder=None, trials=self.planned, **options).best
        if best is None:
            return student, {}
        return best.candidate_program, {"best_score": best.score, "best_trial_idx": best.trial_idx}

    def init_session(self, *_: Any, **__: Any) -> tuple[None, int]:
        return None, self.planned

    def step(
        self, state: None, index: int, student: Any, trainset: Sequence[Any], metric: None, **options: Any
    ) -> Continue:
        self.has_stepped = True
        end = min(self.planned, index + MOST_TRIALS_AHEAD) if self.workers.are_remote else 0
        for k in range(index, max(end, index + 1)):
            if k not in self._waiting and (horizon := self.horizon(k, trainset, **options)) <= index:
                work = self.propose(k, self._history[:horizon], student, trainset, **options)
                self._waiting[k] = self.workers.submit(work)
        return Continue(None, self._waiting.pop(index)())

    def observe(self, trial: TrialResult) -> None:
        self._history[trial.trial_idx :] = [trial]

    def serialize_state(self, state: None) -> tuple[bytes, int]:
        return b"", STATE_VERSION

    def deserialize_state(self, blob: bytes, version: int) -> None:
        if version != STATE_VERSION:
            raise VersionMismatch
