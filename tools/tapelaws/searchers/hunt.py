"""Looks for the case on which a backend is farthest from the reference. Each trial takes the next law."""

import json
import math
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from tapelaws import laws
from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import chosen
from tapelaws.checking.subject import Subject
from tapelaws.checking.workers import Workers
from tapelaws.search import VersionMismatch
from tapelaws.search.runner import was_begun_with
from tapelaws.search.store import stored_in
from tapelaws.searchers.hunt_trial import TrialSettings, trial_of
from tapelaws.searchers.rounds import History, InRounds, Work

# How many trials may run side by side. A short lag climbs sooner, so it starts short and grows.
LEAST_LAG, MOST_LAG = 4, 32
# How many of its law's trials a trial looks back on. Few, so that a climb that has stalled is soon dropped.
FOREBEARS = 2
STATE_VERSION = 2


class Hunt(InRounds):
    """The trainset lists the laws. The options are `backend`, `command`, `level`, `seed`, `cases` and
    `steered`."""

    name = "hunt"
    libraries = ("tapelaws", "hypothesis", "numpy")

    def __init__(
        self, trials: int, workers: Workers | None = None, address: Address | None = None, choice: Any = None
    ) -> None:
        """Without an address, the backend that the options name runs in the process of its trial."""
        super().__init__(trials, workers)
        self._address, self._choice = address, choice

    def serialize_state(self, state: None) -> tuple[bytes, int]:
        return json.dumps(self._choice).encode(), STATE_VERSION

    def deserialize_state(self, blob: bytes, version: int) -> None:
        if version not in (1, STATE_VERSION):
            raise VersionMismatch

    def horizon(self, index: int, trainset: Sequence[Any], **options: Any) -> int:
        """A round takes each law once. A trial depends on its own law's trials alone, and not on the most
        recent ones, which may then run beside it."""
        if options["level"] == "bitwise" or not options["steered"]:
            return 0
        lag = min(max(index // 4, LEAST_LAG), MOST_LAG)
        return max(index - math.ceil(lag / len(trainset)) * len(trainset) + 1, 0)

    def propose(self, index: int, history: History, student: Any, trainset: Any, **options: Any) -> Work:
        name, command = options.pop("backend"), options.pop("command")
        self._address = self._address or Address(name, command, in_process=True)
        # A stride that spreads even a short hunt over all the families of laws.
        stride = next(n for n in count(max(len(trainset) * 3 // 8, 1)) if math.gcd(n, len(trainset)) == 1)
        law, forebears = trainset[index * stride % len(trainset)], history[:: -len(trainset)][:FOREBEARS]
        bests = [trial.stats["summit"] for trial in forebears if trial.stats and "summit" in trial.stats]
        best = max(bests, key=lambda one: one["distance"], default=None)
        return partial(trial_of, self._address, TrialSettings(law, index, **options, best=best))


def choice_of_laws(subject: Subject, level: str, patterns: Sequence[str], folder: Path) -> dict[str, Any]:
    """The `patterns` and the `laws`. A hunt that is resumed keeps its laws, whatever has been added since."""
    if level == "bitwise":
        ids = [law.id for law in laws.select(*patterns)]
    else:
        ids = [law.id for law in chosen(*patterns) if law.supported_families(subject)]
    choice = {"patterns": sorted(patterns), "laws": ids}
    if (stored := stored_in(folder)) and stored.identity.get("searcher") == Hunt.name:
        if stored.version == 1:
            earlier = ([law for law in listed.split() if law in ids] for listed in _laws_of_version_1())
            return choice | {"laws": next((then for then in earlier if was_begun_with(stored, then)), ids)}
        then = stored.version == STATE_VERSION and json.loads(stored.state)
        if then and then["patterns"] == choice["patterns"] and set(then["laws"]) <= set(ids):
            return dict(then)
    return choice


def _laws_of_version_1() -> list[str]:
    """That version stored only a digest of its laws. The file lists those that each release of it had."""
    return Path(__file__).with_name("laws-of-hunt-1.txt").read_text(encoding="utf-8").splitlines()
