"""Plays a search case on a runner."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from tapelaws.drivers.scratch import blaming_the_machine, scratch_folder
from tapelaws.model.search_cases import SearchCase, SearchResult
from tapelaws.search import Continue, Halt, TrialResult, VersionMismatch
from tapelaws.search.runner import Runner


class _Interrupted(BaseException):
    """Stands for Ctrl-C."""


@dataclass
class _Scripted:
    case: SearchCase
    version: int
    stop: int | None

    def init_session(self, *_: Any) -> tuple[list[float], int]:
        return [0.0], len(self.case.scores)

    def step(self, total: list[float], index: int, *_: Any) -> Continue | Halt:
        """It changes its state in place before it raises, which the runner must undo."""
        if index == len(self.case.scores):
            return Halt("the script has ended")
        total[0] += self.case.scores[index] or 0.5
        if index == self.stop:
            raise _Interrupted
        if self.case.scores[index] is None:
            raise ValueError(f"trial {index} has no score")
        return Continue(total, TrialResult(score=total[0], stats=self.case.stats, candidate_program=[index]))

    def serialize_state(self, total: list[float]) -> tuple[bytes, int]:
        return json.dumps(total).encode(), self.version

    def deserialize_state(self, blob: bytes, version: int) -> Any:
        if version != self.version:
            raise VersionMismatch
        return json.loads(blob)


def play(case: SearchCase, runner_type: type[Runner] = Runner) -> SearchResult:
    with scratch_folder() as folder, blaming_the_machine():
        for turn, stop in enumerate([*case.stops, None]):
            version = case.versions[1 if turn else 0]
            runner = runner_type(_Scripted(case, version, stop), [], [], None, {})
            with suppress(_Interrupted):
                outcome = runner.run(folder, None, max_errors=len(case.scores))
    trials = [
        {key: value for key, value in asdict(trial).items() if key != "duration_ms"}
        for trial in outcome.trials
    ]
    return SearchResult(trials, outcome.best.trial_idx if outcome.best else None)
