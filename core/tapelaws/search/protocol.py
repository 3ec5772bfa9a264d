"""What a searcher is. docs/searches.md has the signatures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

from tapelaws.model.refusals import InvalidArgument, Refusal

CALLBACKS = ("init_session", "step", "serialize_state", "deserialize_state")
Metric: TypeAlias = Callable[..., float] | None
Searcher = TypeVar("Searcher")


class NotCheckpointable(Refusal):
    """A searcher lacks some of the four callbacks."""


class VersionMismatch(Refusal):
    """For `deserialize_state` to raise, if it cannot read that version."""


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    """The runner fills in `trial_idx` and `duration_ms`. Programs and stats are JSON values."""

    trial_idx: int = 0
    candidate_id: str | None = None
    score: float | None = None
    status: Literal["ok", "error"] = "ok"
    stats: Mapping[str, Any] | None = None
    duration_ms: int = 0
    error: str | None = None
    error_class: str | None = None
    candidate_program: Any = None


@dataclass(frozen=True)
class Continue:
    state: Any
    trial: TrialResult


@dataclass(frozen=True)
class Halt:
    reason: str


def _missing(searcher: object) -> list[str]:
    return [name for name in CALLBACKS if not callable(getattr(searcher, name, None))]


def checkpointable(searcher: Searcher) -> Searcher:
    """`searcher` itself, if it has all four callbacks."""
    if missing := _missing(searcher):
        raise NotCheckpointable(f"{name_of(searcher)} lacks {', '.join(missing)}")
    return searcher


def name_of(searcher: object) -> str:
    return str(getattr(searcher, "name", None) or getattr(searcher, "__name__", type(searcher).__qualname__))


def validate(searcher: object, student: object, trainset: object, metric: object) -> None:
    if isinstance(searcher, type):
        raise InvalidArgument(f"expected a searcher, not the class {searcher.__name__}")
    if student is None:
        raise InvalidArgument("the student must be a program, not None")
    if not isinstance(trainset, Sequence) or isinstance(trainset, str | bytes):
        raise InvalidArgument(f"the trainset must be a list of examples, not {type(trainset).__name__}")
    if metric is not None and not callable(metric):
        raise InvalidArgument(f"the metric must be a function or None, not {type(metric).__name__}")
    if len(_missing(searcher)) < len(CALLBACKS):
        checkpointable(searcher)


def compile(
    searcher: Any, student: Any, trainset: Sequence[Any], metric: Metric, **options: Any
) -> tuple[Any, dict[str, Any]]:
    """The new program, and whatever stats the searcher keeps."""
    validate(searcher, student, trainset, metric)
    if not callable(getattr(searcher, "compile", None)):
        raise InvalidArgument(f"{name_of(searcher)} has no compile, so it is no searcher")
    match searcher.compile(student, trainset, metric, **options):
        case (program, Mapping() as stats):
            return program, dict(stats)
    raise InvalidArgument(f"the compile of {name_of(searcher)} must return a program and a dict of stats")
