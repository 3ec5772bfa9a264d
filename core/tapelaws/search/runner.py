"""Drives a searcher trial by trial, with a checkpoint after each."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tapelaws.model.ranges import count
from tapelaws.model.refusals import InvalidArgument, OutOfMemory, Refusal, Unavailable
from tapelaws.search.protocol import (
    Continue,
    Halt,
    Metric,
    TrialResult,
    VersionMismatch,
    checkpointable,
    name_of,
    validate,
)
from tapelaws.search.store import Store, Stored, opened


class ResumeMismatch(Refusal):
    """A folder holds another search."""


class TooManyErrors(Refusal):
    """More than `max_errors` trials have failed. They are all stored."""


@dataclass(frozen=True)
class Outcome:
    trials: list[TrialResult]
    best: TrialResult | None
    """Of those that have a score; the earliest, if several tie."""
    halted: str | None
    """The searcher's reason, or None if the run stopped at the number of trials."""


def run(
    searcher: Any,
    student: Any,
    trainset: Sequence[Any],
    metric: Metric,
    *,
    folder: str | os.PathLike[str] | None,
    trials: int | None = None,
    max_errors: int = 5,
    on_trial: Callable[[TrialResult], object] | None = None,
    **options: Any,
) -> Outcome:
    """Goes on from what `folder` holds, until the searcher halts or there are `trials` in all."""
    runner = Runner(searcher, student, trainset, metric, options)
    return runner.run(None if folder is None else Path(folder), trials, max_errors, on_trial)


class Runner:
    def __init__(
        self,
        searcher: Any,
        student: Any,
        trainset: Sequence[Any],
        metric: Metric,
        options: Mapping[str, Any],
        versions: Mapping[str, str] | None = None,
        warn: Callable[[str], object] = lambda _: None,
    ) -> None:
        """`versions` has those of the libraries that the trials depend on. `warn` hears of a change."""
        validate(searcher, student, trainset, metric)
        self.searcher, self.options = checkpointable(searcher), options
        self.given = (student, trainset, metric)
        self.identity: dict[str, Any] = {
            "searcher": name_of(searcher),
            "trainset": _digest("the trainset", trainset),
            "student": _digest("the student", student),
            "options": as_json("the options", options),
        } | ({"versions": dict(versions)} if versions else {})
        self.warn = warn

    def run(
        self,
        folder: Path | None,
        limit: int | None,
        max_errors: int,
        on_trial: Callable[[TrialResult], object] | None = None,
    ) -> Outcome:
        most = math.inf if limit is None else count("trials", limit)
        max_errors = count("max_errors", max_errors)
        with opened(folder) as store:
            stored = store.read() or self._begin(store)
            state, saved = self.resumed(stored), (stored.state, stored.version)
            self._compare_versions(stored)
            trials, halted = stored.trials, stored.halted
            errors = sum(trial.status == "error" for trial in trials)
            for trial in trials:
                self._announce(trial, on_trial)
            while halted is None and errors <= max_errors and len(trials) < most:
                answer = self._step(state, len(trials), saved)
                if isinstance(answer, Halt):
                    halted = str(answer.reason)
                    store.halt(halted)
                    break
                state, saved = answer.state, self._serialized(answer.state)
                trial = self.recorded(answer.trial)
                store.add(trial, *saved)
                trials.append(trial)
                errors += trial.status == "error"
                self._announce(trial, on_trial)
        if errors > max_errors:
            last = next(trial for trial in reversed(trials) if trial.status == "error")
            raise TooManyErrors(
                f"{errors} trials have failed, the last with {last.error_class}: {last.error}"
            )
        return Outcome(trials, self._best(trials), halted)

    def _compare_versions(self, stored: Stored) -> None:
        then, now = stored.identity.get("versions", {}), self.identity.get("versions", {})
        changed = [
            f"{name} {then[name]} (now {now[name]})"
            for name in now
            if name in then and then[name] != now[name]
        ]
        if changed:
            self.warn(f"this search began under {', '.join(changed)}, so it may not match an unbroken run")

    def _announce(self, trial: TrialResult, on_trial: Callable[[TrialResult], object] | None) -> None:
        for observe in (getattr(self.searcher, "observe", None), on_trial):
            if observe:
                observe(trial)

    def _begin(self, store: Store) -> Stored:
        begun = self.searcher.init_session(*self.given, **self.options)
        try:
            state, _ = begun
        except (TypeError, ValueError):
            raise InvalidArgument(
                "init_session must return a state, and the planned trials or None"
            ) from None
        saved = self._serialized(state)
        store.begin(self.identity, *saved)
        return Stored(self.identity, *saved, None, [])

    def resumed(self, stored: Stored) -> Any:
        then, now = stored.identity, self.identity
        if then.get("searcher") != now["searcher"]:
            raise ResumeMismatch(
                f"the folder holds a search by the searcher {then.get('searcher')}, not {now['searcher']}"
            )
        try:
            state = self.searcher.deserialize_state(stored.state, stored.version)
        except VersionMismatch:
            raise ResumeMismatch(
                f"the folder holds state version {stored.version}, which {now['searcher']} cannot read"
            ) from None
        before, options = then.get("options", {}), now["options"]
        for name in sorted({*before, *options}):
            # A NaN differs from itself, but its text does not.
            if before.get(name) != options.get(name) and repr(before.get(name)) != repr(options.get(name)):
                raise ResumeMismatch(
                    f"the folder holds a search with {name} {before.get(name)!r}, not {options.get(name)!r}"
                )
        for part in ("trainset", "student"):
            if then.get(part) != now[part]:
                raise ResumeMismatch(f"the folder holds a search with another {part}")
        return state

    def _step(self, state: Any, index: int, saved: tuple[bytes, int]) -> Continue | Halt:
        started = time.perf_counter()
        try:
            answer = self.searcher.step(state, index, *self.given, **self.options)
        except (Unavailable, OutOfMemory):
            raise  # The machine is to blame, so the trial must run again.
        except Exception as error:
            # The step may have changed its state in place before it raised.
            failed = TrialResult(status="error", error=str(error), error_class=type(error).__name__)
            answer = Continue(self.searcher.deserialize_state(*saved), failed)
        if isinstance(answer, Halt):
            return answer
        if not isinstance(answer, Continue) or not isinstance(answer.trial, TrialResult):
            raise InvalidArgument("a step must return Continue(state, TrialResult(...)) or Halt(reason)")
        duration_ms = round(1000 * (time.perf_counter() - started))
        return Continue(answer.state, replace(answer.trial, trial_idx=index, duration_ms=duration_ms))

    def recorded(self, trial: TrialResult) -> TrialResult:
        """As it will be read back, so that an unbroken run sees what a resumed one does."""
        try:
            score = None if trial.score is None or not math.isfinite(trial.score) else float(trial.score)
        except TypeError:
            raise InvalidArgument(
                f"a score must be a number or None, not {type(trial.score).__name__}"
            ) from None
        return TrialResult(**as_json(f"trial {trial.trial_idx}", asdict(replace(trial, score=score))))

    def _serialized(self, state: Any) -> tuple[bytes, int]:
        match self.searcher.serialize_state(state):
            case (bytes() as blob, int() as version) if version >= 1:
                return blob, version
        raise InvalidArgument("serialize_state must return bytes and a version of 1 or more")

    def _best(self, trials: list[TrialResult]) -> TrialResult | None:
        pick = min if getattr(self.searcher, "minimizes", False) else max
        scored = [trial for trial in trials if trial.status == "ok" and trial.score is not None]
        return pick(scored, key=lambda trial: trial.score or 0, default=None)


def as_json(what: str, value: object) -> Any:
    def listed(other: Any) -> object:
        if not hasattr(other, "tolist"):
            raise TypeError(f"it holds a {type(other).__name__}")
        return other.tolist()

    try:
        return json.loads(json.dumps(value, default=listed))
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"{what} must be made of JSON values and arrays: {error}") from None


def _digest(what: str, value: object) -> str:
    return hashlib.sha256(json.dumps(as_json(what, value), sort_keys=True).encode()).hexdigest()


def was_begun_with(stored: Stored, trainset: Sequence[Any]) -> bool:
    return stored.identity.get("trainset") == _digest("the trainset", trainset)
