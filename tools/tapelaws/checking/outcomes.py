"""What became of a law's cases, and whether that is enough to call it checked."""

from collections import Counter
from dataclasses import dataclass, field, replace
from operator import add, sub
from typing import Literal, TypeAlias

from tapelaws.checking.findings import Finding

ULP_BUCKETS = (0, 0.5, 1, 2, 4, 8, 16, 64, 256, float("inf"))
Coverage: TypeAlias = Literal[
    "judged",
    "inconclusive",
    "declined",
    "needs more in the hello",
    "needs a newer library",
    "beyond its limits",
    "left out by --size",
    "left out by --scale",
    "stopped early",
]


@dataclass
class Tally:
    """The cases of one law at one level."""

    passed: int = 0
    failed: int = 0
    waived: int = 0
    inconclusive: int = 0
    declined: int = 0
    """The backend has answered `unsupported`."""
    uncovered: int = 0
    """Our adapter needs a newer library for them."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(add, vars(self).values(), vars(other).values()))

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(*map(sub, vars(self).values(), vars(other).values()))

    @property
    def judged(self) -> int:
        return self.passed + self.failed

    @property
    def settled(self) -> int:
        return self.judged + self.waived

    @property
    def is_mostly_unjudged(self) -> bool:
        return 0 < self.inconclusive + self.declined >= self.settled


@dataclass
class Outcome:
    law: str
    tallies: dict[str, Tally]
    cases: int = 0
    seconds: float = 0
    findings: list[Finding] = field(default_factory=list)
    ulps: Counter[float] = field(default_factory=Counter)
    """How many cases have their largest error up to each of `ULP_BUCKETS`."""
    by_dtype: dict[str, Tally] = field(default_factory=dict)
    """At the lowest level."""
    lacking: set[str] = field(default_factory=set)
    """The ops and features for want of which some families did not run."""
    beyond_limits: list[str] = field(default_factory=list)
    """The families that have no case within the backend's limits."""
    unjudged: list[str] = field(default_factory=list)
    """The families and dtypes of which no case was judged."""
    situations: dict[str, dict[str, Coverage]] = field(default_factory=dict)
    """By topic and then by name, what became of each situation of the covering design."""
    first_decline: str | None = None
    first_doubt: str = ""
    too_old: str | None = None
    was_cut_short: bool = False
    has_a_waived_fault: bool = False
    """At the lowest level, and of its own. Its cases may also be waived for a fault of another op in them."""
    beyond_the_bounds: int = 0
    """The inconclusive cases of families that are known to have many."""

    @property
    def first(self) -> Tally:
        """At the lowest level, which every case is put before."""
        return next(iter(self.tallies.values()))

    def is_short(self, tally: Tally) -> bool:
        excused = self.beyond_the_bounds if tally is self.first else 0
        return replace(tally, inconclusive=tally.inconclusive - excused).is_mostly_unjudged

    @property
    def is_beyond_the_bounds(self) -> bool:
        return self.first.is_mostly_unjudged and not self.is_short(self.first)

    def shortfall(self, level: str) -> str | None:
        """Why too little was judged for a pass."""
        tally, reasons = self.tallies[level], []
        if self.is_short(tally):
            counts = f"{tally.declined} declined and {tally.inconclusive} inconclusive"
            reasons.append(f"only {tally.settled} of its cases were judged, against {counts}")
        if self.unjudged and tally is self.first and tally.settled:
            reasons.append(f"no case was judged of {', '.join(map(repr, self.unjudged))}")
        if reasons and tally.declined:
            reasons.append(f"the backend said: {self.first_decline}")
        if reasons and self.first_doubt:
            reasons.append(self.first_doubt)
        return "; ".join(reasons) or None
