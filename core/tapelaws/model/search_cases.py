"""A case that runs a scripted searcher, with stops, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class SearchCase:
    scores: tuple[float | None, ...]
    """What each trial adds to the searcher's running total, which is its score. At a None, it raises."""
    stops: tuple[int, ...] = ()
    """The run is interrupted in each of these trials, and resumed with fresh objects."""
    versions: tuple[int, ...] = (1, 1)
    """The searcher's state version at first, and after a stop."""
    stats: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class SearchResult:
    trials: list[dict[str, Any]]
    """Without their durations."""
    best: int | None
