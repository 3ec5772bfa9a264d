"""Prints the table of docs/detection.md: what a certificate catches of each known fault, and what the usual
tests do.

`python ci/detection.py SEEDS [NAME...]`, where a name is like `fault-7-*`.
`python ci/detection.py SEEDS FILE.toml` lists the places that those waivers hide.
"""

import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tapelaws.backends import load
from tapelaws.backends.pipe import Pipe
from tapelaws.certify.catalogue import law_of_certify
from tapelaws.certify.probes import Probes
from tapelaws.certify.waivers import read_waivers
from tapelaws.checking.examining import Plan
from tapelaws.checking.findings import Cause
from tapelaws.checking.graded import Family, GradedLaw
from tapelaws.checking.kinds import size_of
from tapelaws.checking.reach import cases_of
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.laws import Law
from tapelaws.model.backend import Backend, Case, Hello
from tapelaws.model.cases import Backward, TapeCase
from tapelaws.model.tensors import ALL_DTYPES, DTYPES
from tapelaws.mutants.known import KINDS, PLANTED, Planted
from tapelaws.ops.registry import OPS
from tapelaws.strategies import step_samples, tape_samples
from tapelaws.strategies.numbers import rough
from tapelaws.strategies.scope import Scope

TORCH = load("torch")
USUAL_CASES = 20
IN_16_BITS = (44, 45)


class Modest:
    """A faulty op, in a backend with no feature but `seed` and no 16-bit dtype, unless the fault needs it."""

    def __init__(self, planted: Planted) -> None:
        backend, (op, _, field) = planted.backend, planted.place.partition(".")
        needed = ("seed", "repeat_backward" * (planted.kind.number == 4), OPS[op].features.get(field))
        dtypes = ALL_DTYPES if planted.kind.number in IN_16_BITS else DTYPES
        self.run, self._hello = (
            backend.run,
            replace(backend.hello(), dtypes=dtypes, features=tuple(filter(None, needed))),
        )

    def hello(self) -> Hello:
        return self._hello


def subject_with(planted: Planted) -> Subject:
    return Subject(Modest(planted) if planted.law.startswith("op.") else planted.backend)


class LastCatch:
    """Saves time: the family that has caught a kind is tried first. Each case is the same in any order."""

    def __init__(self) -> None:
        self._topic = self._name = ""

    def first(self, law: GradedLaw, subject: Subject) -> list[Family]:
        families = [one._replace(strategy=partial(self._noted, one)) for one in law.families(subject)]
        return sorted(families, key=lambda one: (one.topic != self._topic, one.name != self._name))

    def _noted(self, family: Family) -> Any:
        self._topic, self._name = family.topic, family.name
        return family.strategy()


LAST_CATCH = defaultdict[int, LastCatch](LastCatch)


def is_caught(planted: Planted, subject: Subject, seed: int, waived: tuple[Cause, ...] = ()) -> bool:
    """A law's cases depend only on the seed, so this is what a default run of all laws finds."""
    if (level := planted.kind.shows_as) == "convention":
        with np.errstate(all="ignore"):
            return planted.place in Probes(subject).subnormals().replace(",", "").split()
    law = law_of_certify(planted.law)
    judges = {name: law.judges[name] for name in ("correct", level)}
    law = replace(law, judges=judges, families=partial(LAST_CATCH[planted.kind.number].first, law))
    plan = Plan(seed, level, effort=0, most_findings=1, waived=waived)
    return any(finding.level == level for finding in run_law(law, subject, plan).findings)


def piped(planted: Planted) -> Pipe:
    serve = [sys.executable, "-m", "tapelaws.cli", "serve", "--in-process"]
    return Pipe(shlex.join([*serve, "--backend", f"mutant:{planted.name}"]))


@cache
def usual_cases(place: str) -> list[Case]:
    """One op on small random tensors and fields, or a few steps with random options."""
    hello = replace(TORCH.hello(), dtypes=("float64",), features=("seed",))
    strategies = [step_samples.any_options(hello, Scope.of(hello), place)] if place in hello.rules else []
    strategies += [tape_samples.filled(Scope.of(hello), place, (rough,))] if place in OPS else []
    return [
        case
        for one in strategies
        for case in cases_of(Law(place, "", one, lambda *_: None, 1), USUAL_CASES, 0)
    ]


def tensors(backend: Backend, case: Any) -> list[Any]:
    result = backend.run(case)
    if isinstance(case, TapeCase):
        return [result.values[-1], *(0 if grad is None else grad for grad in result.grads[:-1])]
    return list(result.params[-1])


def allclose_fails(backend: Backend, case: Case) -> bool:
    return not all(
        np.allclose(*pair) for pair in zip(tensors(backend, case), tensors(TORCH, case), strict=True)
    )


def gradcheck_fails(backend: Backend, case: Case) -> bool:
    if not isinstance(case, TapeCase):
        return False

    def run(inputs: Any, seed: Any) -> Any:
        leaves = [
            replace(node, fields={"value": x.detach().numpy()})
            for node, x in zip(case.nodes, inputs, strict=False)
        ]
        steps = () if seed is None else (Backward(len(leaves), seed.numpy()),)
        return backend.run(replace(case, nodes=(*leaves, case.nodes[-1]), steps=steps))

    class Op(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> Any:
            context.save_for_backward(*inputs)
            return torch.tensor(np.array(run(inputs, None).values[-1]))

        @staticmethod
        def backward(context: Any, seed: Any) -> Any:
            grads = run(context.saved_tensors, seed).grads[:-1]
            return tuple(None if grad is None else torch.tensor(np.array(grad)) for grad in grads)

    inputs = [torch.tensor(node.fields["value"], requires_grad=True) for node in case.nodes[:-1]]
    return not torch.autograd.gradcheck(Op.apply, inputs, raise_exception=False)


@cache
def sound_cases(test: Any, place: str) -> list[Case]:
    """A case on which the test fails the reference too would prove nothing. gradcheck is slow on large
    ones."""
    small = [case for case in usual_cases(place) if test is allclose_fails or size_of(case)[1] <= 40]
    return [case for case in small if not test(load("reference"), case)]


def catches(planted: Planted, seeds: int) -> Iterator[bool]:
    backend = planted.backend
    seeds = 1 if planted.kind.shows_as == "convention" else seeds  # A probe has no seed.
    subject = subject_with(planted)
    if missed := [seed for seed in range(seeds) if not is_caught(planted, subject, seed)]:
        print(f"{planted.name} is missed on seeds {missed}", file=sys.stderr)
    yield not missed
    for test in (allclose_fails, gradcheck_fails):
        yield any(test(backend, case) for case in sound_cases(test, planted.place.partition(".")[0]))


def main(seeds: int, patterns: list[str]) -> int:
    are_all_caught = True
    for kind in KINDS.values():
        places = [
            one
            for one in PLANTED.values()
            if one.kind is kind and any(fnmatchcase(one.name, p) for p in patterns)
        ]
        if rows := [list(catches(one, seeds)) for one in places]:
            are_all_caught &= all(row[0] for row in rows)
            counts = " | ".join(str(sum(column)) for column in zip(*rows, strict=True))
            print(f"| {kind.number} | {kind.title} | {kind.fault} | {len(places)} | {counts} |", flush=True)
    return 0 if are_all_caught else 1


def hidden_by(path: Path, seeds: int) -> list[str]:
    waived = tuple(cause for waiver in read_waivers(path) for cause in waiver.causes)
    return [
        name
        for name, planted in PLANTED.items()
        if not all(is_caught(planted, subject_with(planted), seed, waived) for seed in range(seeds))
    ]


if __name__ == "__main__":
    if sys.argv[-1].endswith(".toml"):
        sys.exit(
            print("missed on some seed:", ", ".join(hidden_by(Path(sys.argv[2]), int(sys.argv[1]))) or "none")
        )
    sys.exit(main(int(sys.argv[1]), sys.argv[2:] or ["*"]))
