"""Runs one law of a certificate: every case of every scene, at every level that has not failed yet."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from tapelaws.backends.pipe import Pipe
from tapelaws.backends.process import Hung
from tapelaws.certify.catalogue import CertifiedLaw, Judge
from tapelaws.certify.judging import LEVELS, Deviation
from tapelaws.certify.scene_lists import Scene
from tapelaws.certify.subject import Subject
from tapelaws.checking.runner import Sampler, Search, failure_of
from tapelaws.checking.shrinking import Counterexample
from tapelaws.laws import Law
from tapelaws.model.backend import Backend, Case
from tapelaws.model.cases import Node, TapeCase
from tapelaws.model.refusals import Unavailable, Unsupported

# A backend that compiles gets a quarter of the tapes, and each with four sets of values.
VALUES_A_STRUCTURE = 4
ULP_BUCKETS = (0, 0.5, 1, 2, 4, 8, 16, 64, 256, np.inf)
# The shares of the usual work that go into shrinking.
EFFORT = {"required": 0.25, "other": 0.04}


@dataclass
class Tally:
    """One law at one level."""

    passed: int = 0
    inconclusive: int = 0
    unsupported: int = 0
    found: Counterexample | None = None
    shrunk: Counterexample | None = None

    @property
    def status(self) -> str:
        if self.found:
            return "failed"
        if self.passed:
            return "passed"
        return "inconclusive" if self.inconclusive else "not covered"


@dataclass
class Findings:
    law: CertifiedLaw
    tallies: dict[str, Tally]
    cases: int = 0
    seconds: float = 0
    ulps: Counter[float] = field(default_factory=Counter)
    """How many cases have their largest error up to each of `ULP_BUCKETS`."""
    lacking: set[str] = field(default_factory=set)
    """The ops and features for want of which some scenes did not run."""

    @property
    def is_settled(self) -> bool:
        """Whether the backend has given no result at all for some case. It would only do so again."""
        found = self.tallies["correct"].found
        return found is not None and not isinstance(found.error, Deviation)


@dataclass(frozen=True)
class Plan:
    seed: int
    require: str = "correct"
    scale: float = 1
    shrink: bool = True
    corpus: Mapping[str, Sequence[Case]] = field(default_factory=dict)
    """For some laws, cases to try first."""

    def requires(self, level: str) -> bool:
        return LEVELS.index(level) <= LEVELS.index(self.require)


def scenes_of(law: CertifiedLaw, subject: Subject) -> Iterator[Scene]:
    dtypes_suffice = law.area == "shards" or subject.scope.dtypes
    return law.scenes(subject) if dtypes_suffice else iter(())


def supported_scenes(law: CertifiedLaw, subject: Subject) -> list[Scene]:
    return [scene for scene in scenes_of(law, subject) if subject.scope.has(*scene.needs)]


def structures_in(law: CertifiedLaw, scene: Scene, subject: Subject, plan: Plan) -> int:
    is_shared = law.area == "tapes" and subject.scope.has("compiles")
    return math.ceil(scene.cases * plan.scale / (VALUES_A_STRUCTURE if is_shared else 1))


def as_law(name: str, judge: Judge, subject: Subject, strategy: Any = None) -> Law:
    """For the runner and the shrinker, which also try it on the reference."""

    def body(backend: Backend, case: Case) -> None:
        with suppress(Unsupported):
            judge(subject if backend is subject.backend else Subject(backend), case)

    return Law(name, "", strategy, body, examples=1)


def run_law(
    law: CertifiedLaw,
    subject: Subject,
    plan: Plan,
    on_case: Callable[[], object] = lambda: None,
    until: str | None = None,
) -> Findings:
    """With `until`, it stops at the first failure of that level."""
    started = time.perf_counter()
    findings = Findings(law, {level: Tally() for level in law.judges})
    for known in filter(law.is_about, plan.corpus.get(law.id, ())):
        _judge(findings, subject, known, lambda level, judge, found: found)
    for scene in scenes_of(law, subject):
        if not subject.scope.has(*scene.needs):
            findings.lacking.update(name for name in scene.needs if not subject.scope.has(name))
            continue
        source = _Source(f"{law.id} {scene.name}", scene, subject, plan)
        for index in range(structures_in(law, scene, subject, plan)):
            if not findings.is_settled:
                drawn, *variants = source.cases(index)
                _judge(findings, subject, drawn, partial(source.shrunk, index))
                for variant in variants:
                    _judge(findings, subject, variant, partial(source.shrunk, None))
            on_case()
            if until and findings.tallies[until].found:
                return findings
    findings.seconds = time.perf_counter() - started
    return findings


def _judge(
    findings: Findings,
    subject: Subject,
    case: Case,
    shrunk: Callable[[str, Judge, Counterexample], Counterexample],
) -> None:
    findings.cases += 1
    for level in (level for level in LEVELS if level in findings.tallies):
        tally, judge = findings.tallies[level], findings.law.judges[level]
        if tally.found:
            continue
        try:
            with np.errstate(all="ignore"):
                verdict = judge(subject, case)
        except Unsupported:
            tally.unsupported += 1
        except (Unavailable, MemoryError):
            raise
        except Exception as error:
            tally.found = Counterexample(case, error)
            tally.shrunk = shrunk(level, judge, tally.found)
            if findings.is_settled:
                return
        else:
            tally.passed += verdict.conclusive
            tally.inconclusive += not verdict.conclusive
            if verdict.ulps is not None:
                findings.ulps[next(bucket for bucket in ULP_BUCKETS if verdict.ulps <= bucket)] += 1


class _Source:
    """Draws the cases of one scene, and shrinks those that fail."""

    def __init__(self, name: str, scene: Scene, subject: Subject, plan: Plan) -> None:
        self.name, self.strategy, self.subject, self.plan = name, scene.strategy(), subject, plan
        self._sampler = Sampler(name, self.strategy, plan.seed)

    def cases(self, index: int) -> list[Case]:
        """The drawn case, and then any others of its structure."""
        case = self._sampler.case(index)
        if not (self.subject.scope.has("compiles") and isinstance(case, TapeCase)):
            return [case]
        rng = np.random.default_rng(index)
        return [case, *(_shuffled(case, rng) for _ in range(VALUES_A_STRUCTURE - 1))]

    def shrunk(self, index: int | None, level: str, judge: Judge, found: Counterexample) -> Counterexample:
        """`index` is that of the case, if Hypothesis drew it as it is."""
        if not self.plan.shrink:
            return found
        backend, law = self.subject.backend, as_law(self.name, judge, self.subject, self.strategy)
        search = Search(law, backend, self.plan.seed, self._effort(level))
        with backend.impatient() if isinstance(backend, Pipe) else nullcontext():
            if index is not None:
                search.try_case(index)
            search.failures.insert(0, found)
            shrunk = search.shrunk()
        if isinstance(shrunk.error, Hung) and shrunk is not found:
            # Shrinking waits less long than the user does, so this case may only be slow.
            return failure_of(law, backend, shrunk.case) or found
        return shrunk

    def _effort(self, level: str) -> float:
        effort = EFFORT["required" if self.plan.requires(level) else "other"]
        return effort / VALUES_A_STRUCTURE if self.subject.scope.has("compiles") else effort


def _shuffled(case: TapeCase, rng: np.random.Generator) -> TapeCase:
    """The same structure, with each source's cells in another order."""

    def shuffled(source: Node) -> Node:
        value = source.fields["value"]
        return replace(source, fields={"value": rng.permuted(value.ravel()).reshape(value.shape)})

    return replace(case, nodes=tuple(node if node.args else shuffled(node) for node in case.nodes))
