"""What a hello declares of its optimizers, and what it would have to declare to pass."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tapelaws.backends.opening import Address
from tapelaws.certify.option_search import WIDENING, Fit, fit_of
from tapelaws.checking.findings import Finding
from tapelaws.checking.subject import Subject
from tapelaws.laws.expect import Mismatch
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec, options_of
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.optimizers.options import PITFALLS

_TO_MENTION = {
    **PITFALLS,
    WIDENING: "one iteration is judged to about a seventh of a step, and the usual five not at all",
}


def declared(subject: Subject) -> dict[str, str]:
    """Its pins, and what it has asked to be forgiven, by a pin or by its dialect."""
    hello = subject.hello()
    found = {f"pinned in {rule}": _written(pins) for rule, pins in hello.pinned.items() if pins}
    options = {rule: options_of(RuleSpec(rule, subject.pins(rule), hello.dialect)) for rule in hello.rules}
    for name, effect in _TO_MENTION.items():
        if rules := [
            rule for rule, own in options.items() if getattr(own, name, False) not in (False, "never")
        ]:
            found[name] = f"declared for {', '.join(rules)}: {effect}"
    return found


def unlisted(hello: Hello) -> dict[str, list[str]]:
    """For each of its optimizers, the options of PyTorch's that no case will vary."""
    usual = {
        rule: [x for x in OPTIMIZERS[rule].defaults if x not in OPTIMIZERS[rule].ours] for rule in hello.rules
    }
    missing = {
        rule: [name for name in names if name not in hello.rules[rule]] for rule, names in usual.items()
    }
    return {rule: names for rule, names in missing.items() if names}


def _written(options: Mapping[str, Any]) -> str:
    return " and ".join(f"{name}={value!r}" for name, value in options.items())


def _rule_of(finding: Finding) -> str | None:
    """If the finding is a number outside its bound, in the run of one optimizer."""
    case, error = finding.shrunk.case, finding.shrunk.error
    if isinstance(case, OptimizerCase) and isinstance(case.spec, RuleSpec) and isinstance(error, Mismatch):
        return None if error.bound is None else case.spec.rule
    return None


@dataclass(frozen=True)
class Advice:
    hello: Hello
    fits: Mapping[str, Fit]
    is_for_json: bool

    @staticmethod
    def on(findings: Sequence[Finding], subject: Subject, address: Address) -> "Advice":
        failing: dict[str, list[Any]] = {}
        for finding in findings:
            if rule := _rule_of(finding):
                failing.setdefault(rule, []).append(finding.shrunk.case)
        fits = {rule: fit for rule, cases in failing.items() if (fit := fit_of(subject, rule, cases))}
        return Advice(subject.hello(), fits, address.command is not None)

    def lines(self, finding: Finding) -> Iterator[str]:
        fit = self.fits.get(_rule_of(finding) or "")
        if not fit or finding.shrunk.case not in fit.explains:
            return
        fitting = " or ".join(f"the dialect {one}" for one in fit.dialects) or _written(fit.changes)
        rest = "" if fit.is_whole else ", which leaves other failures"
        yield f"looks like: it fails the dialect {self.hello.dialect}, but fits {fitting}{rest}"
        for name in (name for name in PITFALLS if fit.changes.get(name)):
            yield f"note: in other libraries {name} was a bug: {PITFALLS[name]}"
        if fit.changes.get(WIDENING, "never") != "never":
            yield f"note: {WIDENING} changes no formula, and only widens the bound"
        if fit.is_whole:
            yield f"if that is meant, put this in the hello: {self._line()}"

    def _line(self) -> str:
        """One for the whole run, so that it is pasted once."""
        pinned = {rule: dict(pins) for rule, pins in self.hello.pinned.items()}
        pinned |= {
            rule: {**pinned.get(rule, {}), **fit.changes} for rule, fit in self.fits.items() if fit.is_whole
        }
        return (
            f'"pinned": {json.dumps(pinned)}' if self.is_for_json else f"pinned={pinned!r}".replace("'", '"')
        )
