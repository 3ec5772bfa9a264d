"""Runs one law on one backend, for `check`, `certify`, `hunt` and `run --judge` alike.

What a law finds depends on no other law, so laws can run in any order and on any worker.
"""

import math
import random
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tapelaws.checking.examining import Plan, Run, cases_a_draw
from tapelaws.checking.graded import SIZES, Family, GradedLaw, Verdict
from tapelaws.checking.judging import why_unjudgeable
from tapelaws.checking.outcomes import Coverage, Outcome
from tapelaws.checking.sampling import TRIES_PER_CASE, Sampler
from tapelaws.checking.subject import Subject
from tapelaws.model.cases import Node, TapeCase
from tapelaws.model.refusals import InvalidArgument
from tapelaws.strategies.recipes import NoCase

# Whether a bound tells anything is our doing, so more cases are drawn before that counts against a backend.
MOST_EXTRA_DRAWS = 40


def sampler_of(family: Family, law: GradedLaw, subject: Subject, seed: int) -> Sampler:
    name = " ".join(filter(None, (law.id, family.topic, family.name)))
    tries = TRIES_PER_CASE if family.size == SIZES[0] else 1
    return Sampler(name, family.strategy(), seed, subject.is_within_limits, tries)


def run_law(
    law: GradedLaw, subject: Subject, plan: Plan, on_draw: Callable[[], object] = lambda: None
) -> Outcome:
    started, run = time.perf_counter(), Run(law, subject, plan)
    for case in plan.corpus.get(law.id, ()):
        is_fit = not why_unjudgeable(law, law.lowest, case, subject.hello()) and (
            not law.kind or subject.admits(case)
        )
        if is_fit and not run.outcome.was_cut_short:
            run.examine(case)
    _Families(run, on_draw).draw_all()
    run.outcome.seconds = time.perf_counter() - started
    return run.outcome


class _Families:
    """Draws the cases of each family, and more of them while too few have been judged."""

    def __init__(self, run: Run, on_draw: Callable[[], object]) -> None:
        self._run, self._on_draw, self._draws = run, on_draw, defaultdict[Sampler, int](int)
        self._too_wide = set[Sampler]()
        """Families whose coarse bounds leave most cases inconclusive. More of them would not help."""

    def draw_all(self) -> None:
        run, outcome = self._run, self._run.outcome
        for family in run.law.families(run.subject):
            lacking = [name for name in family.needs if not run.subject.scope.has(name)]
            outcome.lacking.update(lacking)
            inconclusive = outcome.first.inconclusive
            if family.topic:
                if coverage := "needs more in the hello" if lacking else self._put_through(family):
                    outcome.situations.setdefault(family.topic, {})[family.name] = coverage
            elif not (lacking or outcome.was_cut_short):
                self._draw_family(family)
            if family.is_beyond_the_bounds:
                outcome.beyond_the_bounds += outcome.first.inconclusive - inconclusive
        for topic, own in outcome.situations.items():
            outcome.beyond_limits += [topic] * ("beyond its limits" in own.values())
            outcome.unjudged += [topic] * ("declined" in own.values() and "judged" not in own.values())
        for _ in range(MOST_EXTRA_DRAWS):
            if outcome.is_short(outcome.first) and outcome.first.settled > outcome.first.declined:
                for sampler in [one for one in self._draws if one not in self._too_wide]:
                    self._draw(sampler)
        if outcome.first.declined and not outcome.was_cut_short:
            outcome.unjudged += sorted(
                dtype for dtype, own in outcome.by_dtype.items() if not (own.settled or own.inconclusive)
            )

    def _put_through(self, situation: Family) -> Coverage | None:
        """None if the op cannot be in that situation, or it is not in the sample."""
        run, plan, tally = self._run, self._run.plan, self._run.outcome.first
        if (lot := self._lot_of(situation) / situation.share) >= 1:
            return None
        if SIZES.index(situation.size) > SIZES.index(plan.size):
            return "left out by --size"
        if lot >= plan.scale:
            return "left out by --scale"
        if run.outcome.was_cut_short:
            return "stopped early"
        before, is_small = replace(tally), situation.size == SIZES[0]
        try:
            verdict = self._examine(situation, math.ceil(plan.scale) if is_small else 1)
        except NoCase:
            is_limited = run.subject.limits.concern(run.law.id.partition(".")[2], *situation.needs)
            return "beyond its limits" if is_limited else None
        if situation.milder and tally.settled == before.settled and not (verdict and verdict.doubt):
            with suppress(NoCase):
                self._examine(
                    situation._replace(name=f"{situation.name} again", strategy=situation.milder), 1
                )
        if tally.settled > before.settled:
            return "judged"
        if tally.uncovered > before.uncovered:
            return "needs a newer library"
        return "declined" if tally.declined > before.declined else "inconclusive"

    def _lot_of(self, family: Family) -> float:
        return random.Random(f"{self._run.plan.seed} {self._run.law.id} {family.name}").random()

    def _examine(self, situation: Family, cases: int) -> Verdict | None:
        """Gives the verdict on the last case."""
        run, verdict = self._run, None
        for drawn in map(sampler_of(situation, run.law, run.subject, run.plan.seed).drawn, range(cases)):
            verdict = run.examine(drawn.case, drawn)
            self._on_draw()
        return verdict

    def _draw_family(self, family: Family) -> None:
        run, outcome = self._run, self._run.outcome
        draws = family.cases * run.plan.scale / cases_a_draw(run.law, run.subject)
        usual = math.ceil(draws) if family.share == 1 else int(draws * family.share + self._lot_of(family))
        if not usual:
            return
        sampler, before = sampler_of(family, run.law, run.subject, run.plan.seed), replace(outcome.first)
        first = sampler
        for index in range(run.plan.examples or usual):
            if not self._draw(sampler) and index == 0:
                del self._draws[sampler]
                outcome.beyond_limits.append(family.name)
                return
            self._on_draw()

        if family.is_beyond_the_bounds and outcome.first.declined == before.declined:
            del self._draws[sampler]
            return

        def is_unjudged() -> bool:
            gained = outcome.first.settled + outcome.first.uncovered - before.settled - before.uncovered
            return not (gained or outcome.was_cut_short)

        if family.milder and is_unjudged() and outcome.first.declined == before.declined:
            sampler = sampler_of(family._replace(strategy=family.milder), run.law, run.subject, run.plan.seed)
        for _ in range(MOST_EXTRA_DRAWS):
            if is_unjudged() and outcome.first.declined < outcome.first.settled + MOST_EXTRA_DRAWS:
                self._draw(sampler)
        outcome.unjudged += [family.name] * is_unjudged()
        is_wide = outcome.first.inconclusive - before.inconclusive > outcome.first.settled - before.settled
        if is_wide and (family.half or run.subject.scope.arithmetic != "ieee"):
            self._too_wide |= {first, sampler}

    def _draw(self, sampler: Sampler) -> bool:
        """Whether the family had a case to give."""
        run, index = self._run, self._draws[sampler]
        self._draws[sampler] += 1
        if run.outcome.was_cut_short:
            return True
        try:
            drawn = sampler.drawn(index)
        except NoCase as error:
            if run.law.kind:
                return False
            raise InvalidArgument(str(error)) from None
        run.examine(drawn.case, drawn)
        if isinstance(drawn.case, TapeCase) and (count := cases_a_draw(run.law, run.subject) - 1):
            rng = np.random.default_rng(index)
            others = [_shuffled(drawn.case, rng) for _ in range(count)]
            for other in filter(run.subject.is_within_limits, others):
                run.examine(other)
        return True


def _shuffled(case: TapeCase, rng: np.random.Generator) -> TapeCase:
    """The same structure, with each source's elements in another order."""

    def shuffled(source: Node) -> Node:
        value = source.fields["value"]
        return replace(source, fields={"value": rng.permuted(value.ravel()).reshape(value.shape)})

    return replace(case, nodes=tuple(node if node.args else shuffled(node) for node in case.nodes))
