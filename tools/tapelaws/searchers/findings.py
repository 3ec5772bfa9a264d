"""What a hunt has found, by cause. Each is written down at once, since a long hunt is usually interrupted."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tapelaws.checking.corpus import keep
from tapelaws.search import TrialResult

_UNJUDGED = ("declined", "inconclusive")


@dataclass
class Finding:
    """The smallest failure of one cause."""

    size: list[int]
    failure: str
    path: Path
    trials: int


class Findings:
    def __init__(self, folder: Path) -> None:
        self._folder, self.counts, self.by_cause = folder, Counter[str](), dict[str, Finding]()

    def counted(self) -> str:
        apart = ", ".join(f"{self.counts[key]} {key}" for key in ("judged", *_UNJUDGED))
        return f"{self.counts['cases']} cases" + (
            f" ({apart})" if self.counts["judged"] < self.counts["cases"] else ""
        )

    def take(self, trial: TrialResult) -> str | None:
        """Gives a line of news if the trial has found a new cause."""
        stats = trial.stats or {}
        self.counts.update({key: stats.get(key, 0) for key in ("cases", *_UNJUDGED)})
        self.counts["judged"] = self.counts["cases"] - sum(self.counts[key] for key in _UNJUDGED)
        if not (cause := stats.get("cause")):
            return None
        known = self.by_cause.get(cause)
        if known is None or stats["size"] < known.size:
            path = keep(self._folder, stats["law"], cause, trial.candidate_program)
            self.by_cause[cause] = Finding(
                stats["size"], stats["failure"], path, known.trials if known else 0
            )
        self.by_cause[cause].trials += 1
        return None if known else f"trial {trial.trial_idx} found {cause}; kept as {path}"
