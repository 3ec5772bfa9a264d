"""Looks for the case on which a backend is farthest from the reference. Each trial takes the next law."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tapelaws import laws
from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import chosen
from tapelaws.checking.subject import Subject
from tapelaws.checking.workers import Workers
from tapelaws.search import TrialResult
from tapelaws.searchers.hunt_trial import Quarry, trial_of
from tapelaws.searchers.rounds import InRounds

# How many trials may run side by side. A short lag climbs sooner, so it starts short and grows.
LEAST_LAG, MOST_LAG = 4, 32
# How many of its law's trials a trial looks back on. Few, so that a climb that has stalled is soon dropped.
FOREBEARS = 2
# The laws that each release has added, the latest first. A hunt that was begun before goes on without them.
LAWS_ADDED = ({"edges.functions"},)


class Hunt(InRounds):
    """The trainset lists the laws. The options are `backend`, `command`, `level`, `seed`, `cases` and
    `steered`."""

    name = "hunt"

    def __init__(self, trials: int, workers: Workers | None = None, address: Address | None = None) -> None:
        """Without an address, the backend that the options name runs in the process of its trial."""
        super().__init__(trials, workers)
        self._address = address

    def horizon(self, index: int, trainset: Sequence[Any], **options: Any) -> int:
        """A round takes each law once. A trial depends on its own law's trials alone, and not on the most
        recent ones, which may then run beside it."""
        if options["level"] == "bitwise" or not options["steered"]:
            return 0
        lag = min(max(index // 4, LEAST_LAG), MOST_LAG)
        return max(index - math.ceil(lag / len(trainset)) * len(trainset) + 1, 0)

    def propose(
        self,
        index: int,
        history: Sequence[TrialResult],
        student: Any,
        trainset: Sequence[Any],
        **options: Any,
    ) -> Callable[[], TrialResult]:
        name, command = options.pop("backend"), options.pop("command")
        self._address = self._address or Address(name, command, in_process=True)
        # A stride that spreads even a short hunt over all the families of laws.
        stride = next(
            n
            for n in range(max(len(trainset) * 3 // 8, 1), 2 * len(trainset) + 2)
            if np.gcd(n, len(trainset)) == 1
        )
        law, forebears = trainset[index * stride % len(trainset)], history[:: -len(trainset)][:FOREBEARS]
        summits = [trial.stats["summit"] for trial in forebears if trial.stats and "summit" in trial.stats]
        summit = max(summits, key=lambda one: one["distance"], default=None)
        return partial(trial_of, self._address, Quarry(law, index, **options, summit=summit))


def laws_for(subject: Subject, level: str, patterns: Sequence[str]) -> list[str]:
    if level == "bitwise":
        return [law.id for law in laws.select(*patterns)]
    return [law.id for law in chosen(*patterns) if law.supported_families(subject)]


def as_in_earlier_releases(ids: list[str]) -> Iterator[list[str]]:
    for added in LAWS_ADDED:
        ids = [law for law in ids if law not in added]
        yield ids
