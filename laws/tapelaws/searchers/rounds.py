"""A searcher whose trials can run side by side.

Proposals come in rounds of a fixed size, and depend only on the trials of earlier rounds. So no result
depends on the number of workers, or on which finishes first. All that is needed to go on is in the stored
trials, so the state is empty, and a checkpoint never grows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from tapelaws.checking.workers import Workers
from tapelaws.search import Continue, TrialResult, VersionMismatch, run

STATE_VERSION = 1


class InRounds(ABC):
    name: str
    round_size: int

    def __init__(self, trials: int, workers: Workers | None = None) -> None:
        self.planned, self.workers = trials, workers or Workers()
        self._history: list[TrialResult] = []
        self._waiting: dict[int, Callable[[], TrialResult]] = {}

    @abstractmethod
    def propose(
        self,
        first: int,
        history: Sequence[TrialResult],
        student: Any,
        trainset: Sequence[Any],
        **options: Any,
    ) -> list[Callable[[], TrialResult]]:
        """The work of each trial of the round that starts at `first`. It must be able to travel to a
        worker."""

    def compile(
        self, student: Any, trainset: Sequence[Any], metric: None, **options: Any
    ) -> tuple[Any, dict[str, Any]]:
        best = run(self, student, trainset, metric, folder=None, trials=self.planned, **options).best
        return (
            (best.candidate_program, {"best_score": best.score, "best_trial_idx": best.trial_idx})
            if best
            else (student, {})
        )

    def init_session(self, *_: Any, **__: Any) -> tuple[None, int]:
        return None, self.planned

    def step(
        self, state: None, index: int, student: Any, trainset: Sequence[Any], metric: None, **options: Any
    ) -> Continue:
        if index not in self._waiting:
            first = index - index % self.round_size
            proposals = enumerate(
                self.propose(first, self._history[:first], student, trainset, **options), first
            )
            self._waiting = {
                k: self.workers.submit(work)
                for k, work in proposals
                if index <= k < max(self.planned, index + 1)
            }
        return Continue(None, self._waiting.pop(index)())

    def observe(self, trial: TrialResult) -> None:
        self._history[trial.trial_idx :] = [trial]

    def serialize_state(self, state: None) -> tuple[bytes, int]:
        return b"", STATE_VERSION

    def deserialize_state(self, blob: bytes, version: int) -> None:
        if version != STATE_VERSION:
            raise VersionMismatch
