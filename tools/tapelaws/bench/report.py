"""What a run has measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

Status = Literal["timed", "left_out", "failed", "wrong"]
STATUSES: tuple[Status, ...] = ("timed", "left_out", "failed", "wrong")


class Spread(NamedTuple):
    """The quartiles of some rounds."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(*np.quantile(values, [0.25, 0.5, 0.75]).tolist())


@dataclass
class Outcome:
    """Of one implementation on one workload."""

    status: Status = "timed"
    why: str = ""
    seconds: list[float] = field(default_factory=list)
    """For each round."""
    first_call_seconds: float | None = None
    peak_bytes: int | None = None

    @property
    def timed(self) -> bool:
        return self.status == "timed"

    @property
    def time(self) -> Spread:
        return Spread.of(self.seconds)

    def over(self, other: "Outcome") -> Spread | None:
        """Round by round, so that a slow moment of the machine is in both times."""
        if not (self.timed and other.timed):
            return None
        return Spread.of([mine / theirs for mine, theirs in zip(self.seconds, other.seconds, strict=True)])


@dataclass
class Row:
    name: str
    about: str
    backend: Outcome
    strict: Outcome | None = None
    peers: dict[str, Outcome] = field(default_factory=dict)
    checked_against: list[str] = field(default_factory=list)

    @property
    def broken(self) -> bool:
        """Whether the backend, and not a peer, gave a wrong result or none."""
        return any(own and own.status in ("failed", "wrong") for own in (self.backend, self.strict))


@dataclass(frozen=True)
class Conditions:
    """Two runs can be compared only if these are equal."""

    timed: Literal["calls", "cases"]
    size: str
    threads: int


@dataclass
class Report:
    backend: str
    conditions: Conditions
    hardware: dict[str, str]
    versions: dict[str, str]
    absent: dict[str, str] = field(default_factory=dict)
    """Why, for each peer that could not be started."""
    rows: list[Row] = field(default_factory=list)

    @property
    def peers(self) -> list[str]:
        """Those that were timed on anything."""
        names = dict.fromkeys(name for row in self.rows for name in row.peers)
        return [
            name for name in names if any(name in row.peers and row.peers[name].timed for row in self.rows)
        ]
