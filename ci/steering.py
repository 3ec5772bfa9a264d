"""Prints the table of docs/searches.md: how many cases a hunt needs to find a fault that shows only on rare
inputs, with steering and without.

`python ci/steering.py [--noisy] [MUTANT...]`. With `--noisy`, the faulty op also drops the last bit of all
its results, as a backend that rounds otherwise than the reference would differ.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from statistics import median
from typing import Any

import numpy as np

from tapelaws import search
from tapelaws.backends import load
from tapelaws.certify.catalogue import law_of_certify
from tapelaws.checking.examining import Plan
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.checking.workers import scratch_for_hypothesis
from tapelaws.model.tensors import Array
from tapelaws.mutants import rare
from tapelaws.mutants.registry import mutant
from tapelaws.reference.primitives import Recorded
from tapelaws.searchers.hunt import Hunt

SEEDS, TRIALS, CASES = range(10), 20, 200
FAULTS = {
    rare.sqrt_vjp_guarded: "sqrt",
    rare.tanh_saturates_early: "tanh",
    rare.softmax_skips_small_terms: "softmax",
    rare.div_by_logarithms: "div",
}
WAYS: dict[str, dict[str, Any]] = {
    "steered": {"steered": True},
    "same moves, unsteered": {"steered": False},
    "fresh cases only": {"steered": False, "fresh_share": 1},
}


class Found(Exception):
    pass


def cases_to_find(backend: str, law: str, seed: int, way: dict[str, Any]) -> float:
    counts = []

    def count(trial: search.TrialResult) -> None:
        assert trial.stats, trial.error
        counts.append(trial.stats["cases"])
        if "cause" in trial.stats:
            raise Found

    settings = {"backend": backend, "command": None, "level": "correct", "seed": seed, "cases": CASES, **way}
    with suppress(Found):
        search.run(Hunt(TRIALS), {}, [law], None, folder=None, trials=TRIALS, on_trial=count, **settings)
        return np.inf
    return sum(counts)


def certify_finds(backend: str, law: str, seed: int) -> bool:
    plan = Plan(seed, effort=0, most_findings=1)
    return bool(run_law(law_of_certify(law).at_level("correct"), Subject(load(backend)), plan).findings)


def with_noise(rule: Callable[..., Recorded]) -> str:
    """Registers one more mutant, and gives its name."""

    def cut(x: Array) -> Array:
        return np.asarray(np.asarray(x).view(f"u{x.itemsize}") >> 1 << 1).view(x.dtype)

    @mutant(name := f"noisy_{rule.__name__}", caught_by="", op=FAULTS[rule])
    def noisy(*arguments: Any) -> Recorded:
        value, vjp = rule(*arguments)
        return cut(value), lambda g: [(operand, cut(sent)) for operand, sent in vjp(g)]

    return name


def row(name: str, law: str) -> str:
    backend = f"mutant:{name}"
    columns = [f"`{name}`", str(sum(certify_finds(backend, law, seed) for seed in SEEDS))]
    for title, way in WAYS.items():
        counts = [cases_to_find(backend, law, seed, way) for seed in SEEDS]
        print(f"{name}, {title}: {counts}", file=sys.stderr)
        middle = f"{median(counts):,.0f}" if np.isfinite(median(counts)) else "-"
        columns.append(f"{middle} ({np.isfinite(counts).sum()})")
    return f"| {' | '.join(columns)} |"


if __name__ == "__main__":
    names = set(sys.argv[1:]) - {"--noisy"}
    print(f"| Mutant | `certify` | {' | '.join(WAYS)} |")
    with scratch_for_hypothesis():
        for rule, op in FAULTS.items():
            if not names or rule.__name__ in names:
                print(
                    row(with_noise(rule) if "--noisy" in sys.argv else rule.__name__, f"op.{op}"), flush=True
                )
