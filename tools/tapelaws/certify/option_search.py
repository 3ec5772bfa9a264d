"""Searches for the options under which a failing optimizer is right."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, islice, takewhile
from typing import Any, TypeAlias

import numpy as np

from tapelaws.certify.precisions import scopes_of
from tapelaws.certify.step_levels import in_bounds
from tapelaws.checking.subject import Subject
from tapelaws.laws.expect import Violation
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult, RuleSpec
from tapelaws.model.optimizers import DIALECTS, OPTIMIZERS, default_lr, full_options
from tapelaws.model.refusals import BackendFault, InvalidCase, Refusal, Unsupported
from tapelaws.strategies import step_samples
from tapelaws.strategies.recipes import Bytes, NoCase

Pins: TypeAlias = Mapping[str, Any]
_SAMPLE = {
    step_samples.turning: 2,
    step_samples.decayed: 3,
    step_samples.gaps: 3,
    step_samples.changing: 2,
    step_samples.large_eps: 2,
    step_samples.any_options: 4,
}
_FINE_SAMPLE = {step_samples.small_gradients: 2}
MOST_UNEXPLAINED = 3
"""The search ends once so many cases fit nothing, since each of those costs a whole round."""
MOST_STEPS = 4000
"""Of one parameter each. Work is counted in these and not in seconds, so that a seed has one result."""
WIDENING = "bfloat16_iteration"
MOST_RIVALS = 4
"""Of the sets that mend a case, so many are compared on all the others."""


@dataclass(frozen=True)
class Fit:
    changes: Pins
    """Over what the hello says now."""
    explains: Sequence[OptimizerCase]
    dialects: Sequence[str]
    """The other dialects under which every case is right as it stands."""
    is_whole: bool
    """Whether every case that was tried is right."""


def fit_of(subject: Subject, rule: str, failing: Sequence[OptimizerCase]) -> Fit | None:
    """Each case that fails is mended by as few more changes as will do, which must spoil no other case."""
    search, pins, unexplained = _Search(subject, rule, failing), dict[str, Any](), 0
    for case in search.answers:
        if unexplained >= MOST_UNEXPLAINED or not (pins or case in failing):
            break
        if search.verdict(case, pins) is None:
            mended = search.mended(case, pins)
            pins, unexplained = mended or pins, unexplained + (not mended)
    return search.outcome(pins) if pins else None


class _Search:
    def __init__(self, subject: Subject, rule: str, failing: Sequence[OptimizerCase]) -> None:
        self.subject, self.record, self.hello = subject, OPTIMIZERS[rule], subject.hello()
        self.now = self._defaults(self.hello.dialect) | {**subject.pins(rule)}
        self.dialects = {
            one: self._defaults(one) for one in DIALECTS if one in ("torch", *self.record.dialects)
        }
        self.answers: dict[OptimizerCase, OptimizerResult] = {}
        self.steps = 0
        self._known: dict[tuple[OptimizerCase, str], bool | None] = {}
        for case in (*failing, *self._sample()):
            with suppress(BackendFault, InvalidCase, Unsupported):
                result = subject.run(case)
                # No option makes a NaN right.
                if all(np.isfinite(p).all() for params in result.params for p in params):
                    self.answers[case] = result

    def _defaults(self, dialect: str) -> dict[str, Any]:
        return {"lr": default_lr(self.record, dialect), **full_options(self.record, dialect, {})}

    def _sample(self) -> Iterator[OptimizerCase]:
        """The shrunk cases alone would fit many wrong sets."""
        entropy, scope = np.random.default_rng(0), scopes_of(self.subject)[0]
        for strategy, count in (_SAMPLE if scope.is_half else _SAMPLE | _FINE_SAMPLE).items():
            for _ in range(count):
                with suppress(NoCase):
                    case = Bytes(entropy.bytes(8192))(strategy(self.hello, scope, self.record.name))
                    yield from [case] * self.subject.admits(case)

    def verdict(self, case: OptimizerCase, pins: Pins) -> bool | None:
        """Whether the case passes conclusively, or None if it fails."""
        assert isinstance(case.spec, RuleSpec)
        options = {**self.now, **pins, **case.spec.options}
        if (key := (case, repr(options))) not in self._known:
            self.steps += len(case.calls) * len(case.params)
            try:
                meant = replace(case, spec=replace(case.spec, options=options))
                self._known[key] = in_bounds(self.subject.model, meant, self.answers[case]).conclusive
            except (Violation, Refusal):
                self._known[key] = None
        return self._known[key]

    def _keeps(self, cases: Sequence[OptimizerCase], pins: Pins) -> bool:
        return all(self.verdict(case, pins) is not None for case in cases)

    def _passing(self, pins: Pins) -> list[OptimizerCase]:
        return [case for case in self.answers if self.verdict(case, pins) is not None]

    def _values(self, name: str) -> list[Any]:
        if isinstance(self.now[name], bool):
            return [True, False]
        own = (
            self.record.values_to_try.get(name, ()) if name not in self.hello.rules[self.record.name] else ()
        )
        of_dialects = (options[name] for options in self.dialects.values())
        return list(dict.fromkeys([*of_dialects, *own]))

    def _rounds(self, case: OptimizerCase, pins: Pins) -> Iterator[list[Pins]]:
        """One change, or another dialect; and then one more change on top of either."""
        assert isinstance(case.spec, RuleSpec)
        now, free = {**self.now, **pins}, [name for name in self.now if name not in case.spec.options]
        moves = [{name: value} for name in free for value in self._values(name) if value != now[name]]
        dialects = [{name: x for name, x in one.items() if x != now[name]} for one in self.dialects.values()]
        yield [{**pins, **change} for change in (*moves, *filter(None, dialects))]
        pairs = [*combinations(moves, 2), *((one, move) for one in filter(None, dialects) for move in moves)]
        yield [{**pins, **first, **second} for first, second in pairs]

    def _explains(self, case: OptimizerCase, pins: Pins, changed: Pins) -> bool:
        """A wider bound explains a case only if it leaves no failure at all, and still tells something."""
        if changed.get(WIDENING) == pins.get(WIDENING) or changed[WIDENING] == "never":
            return bool(self.verdict(case, changed))
        if self.subject.muon_keeps_its_dtype:  # More room would only hide a fault.
            return False
        every = [case, *self.answers]
        return self._keeps(every, changed) and 2 * sum(bool(self.verdict(x, changed)) for x in every) > len(
            every
        )

    def mended(self, case: OptimizerCase, pins: Pins) -> dict[str, Any] | None:
        passing = self._passing(pins)
        for candidates in self._rounds(case, pins):
            affordable = takewhile(lambda _: self.steps < MOST_STEPS, candidates)
            fitting = (
                one for one in affordable if self._explains(case, pins, one) and self._keeps(passing, one)
            )
            if rivals := list(islice(fitting, MOST_RIVALS)):
                return dict(max(rivals, key=lambda one: len(self._passing(one))))
        return None

    def outcome(self, pins: Pins) -> Fit:
        passing = self._passing(pins)
        for name in list(pins):
            if self._keeps(passing, fewer := {other: x for other, x in pins.items() if other != name}):
                pins = fewer
        others = (one for one in self.dialects if one != self.hello.dialect)
        dialects = [one for one in others if self._keeps(list(self.answers), self.dialects[one])]
        return Fit(pins, passing, dialects, len(passing) == len(self.answers))
