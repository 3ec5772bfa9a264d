"""What the cases that passed have shown, and whether that is enough."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tapelaws.model.limits import in_units
from tapelaws.testing.cases import Case
from tapelaws.testing.intervals import ROUNDINGS
from tapelaws.testing.judging import Verdict
from tapelaws.testing.messages import in_words
from tapelaws.testing.report import Report
from tapelaws.testing.values import CENTRED

LEAST_SHARE = 1 / 8
"""Of the cases with ordinary values. A bound that tells only on extreme ones is no evidence."""


@dataclass
class Evidence:
    rounding: str = ROUNDINGS[0]
    """The tightest that has held so far."""
    arithmetics: set[str] = field(default_factory=set)
    cases: int = 0
    statistical_cases: int = 0
    judged: Counter[str] = field(default_factory=Counter)
    ordinary: dict[str, list[bool]] = field(default_factory=dict)
    """By tensor, and by tensor and flag: whether zeros would have failed, in each ordinary case."""
    blind_sizes: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """For each tensor, the first sizes at which zeros would have passed on plain normal values."""
    has_users_data: bool = False
    skipped: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def add(self, verdict: Verdict, arithmetic: str) -> None:
        case, recipe = verdict.case, verdict.case.recipe
        self.rounding, self.cases = verdict.rounding, self.cases + 1
        self.statistical_cases += verdict.is_statistical
        self.arithmetics.add(arithmetic)
        self.has_users_data |= bool(case.reading.half_dtype) and case.reading.has_users_data
        self.notes |= dict.fromkeys(_left_out(case))
        for name, tells in verdict.tells.items():
            self.judged[name] += bool(tells)
            if tells is not None and recipe.values in CENTRED:
                for key in (name, *(f"{name} with {flag}" for flag in _flags(recipe.sizes))):
                    self.ordinary.setdefault(key, []).append(tells)
            if tells is False and recipe.sizes and recipe.is_plain:
                self.blind_sizes.setdefault(name, recipe.sizes)

    def skip(self, case: Case) -> None:
        what, size = in_words(case.recipe.sizes) or "these arguments", in_units(case.reading.bytes_to_bound)
        self.skipped[f"no bound fits in memory for {what}: it would take {size}"] = None

    def doubts(self) -> Iterator[str]:
        """Why too little was judged, if it was."""
        if not self.cases:
            yield next(iter(self.skipped))
        elif not self.ordinary:
            yield "the spec gives only zeros"
        blind = {name: told for name, told in self.ordinary.items() if sum(told) < LEAST_SHARE * len(told)}
        for name, told in blind.items():
            yield f"for {name}, zeros would have passed in {told.count(False)} of {len(told)} ordinary cases"
        if blind:
            yield "Try smaller sizes, a wider dtype, examples of a usual scale, or a spec that cancels less."
        if blind and self.has_users_data:
            yield "A tensor of yours turns off the statistical test. Let it require a gradient if it can."

    def report(self, kernel: str) -> Report:
        blind = [
            f"zeros would have passed for {name} at {in_words(at)}" for name, at in self.blind_sizes.items()
        ]
        counts = (self.cases, self.statistical_cases, dict(self.judged))
        notes = [*self.skipped, *blind, *self.notes]
        return Report(kernel, self.rounding, " or ".join(sorted(self.arithmetics)), *counts, notes)


def _flags(sizes: Mapping[str, Any]) -> list[str]:
    """A choice that is no number may take another path through the kernel."""
    return [in_words({name: value}) for name, value in sizes.items() if type(value) is not int]


def _left_out(case: Case) -> Iterator[str]:
    for position, domain in case.domains.items():
        yield f"the values of {case.names[position]} were {domain}, where the spec is finite"
    if not case.names:
        yield "no argument requires a gradient, so only the outputs were checked, on the values given"
    if case.reading.closes_over_parameters:
        yield "the spec reads tensors that require a gradient and are not arguments: theirs are not checked"
