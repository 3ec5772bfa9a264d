"""All that a run has found, and whether that is a pass."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tapelaws.certify.catalogue import AREAS, CertifiedLaw
from tapelaws.certify.failures import Failure, Reporter
from tapelaws.certify.judging import LEVELS
from tapelaws.certify.running import Findings, Plan, run_law
from tapelaws.certify.waivers import Waiver

# A cell of the summary has the first of these that any of its laws has.
_PRECEDENCE = ("failed", "waived", "passed", "inconclusive", "not covered")
_CHECKED = ("failed", "waived", "passed")


@dataclass
class Certificate:
    reporter: Reporter
    plan: Plan
    waivers: list[Waiver]
    findings: list[Findings] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    stale: list[Waiver] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)

    def add(self, law: CertifiedLaw, on_case: Callable[[], object] = lambda: None) -> Findings:
        return self.take(run_law(law, self.reporter.subject, self.plan, on_case))

    def take(self, found: Findings) -> Findings:
        subject, law = self.reporter.subject, found.law
        self.findings.append(found)
        self.failures += [
            self.reporter.failure(law.id, level, tally)
            for level, tally in found.tallies.items()
            if tally.found
        ]
        self.stale += [one for one in self.waivers if one.law is law and not one.still_fails(subject)]
        return found

    def waiver_for(self, law: str, level: str) -> Waiver | None:
        return next((one for one in self.waivers if one.covers(law, level) and one not in self.stale), None)

    def status(self, found: Findings, level: str) -> str | None:
        """None where the level does not apply to the law."""
        if level not in found.tallies:
            return None
        status, waiver = found.tallies[level].status, self.waiver_for(found.law.id, level)
        # A waiver's witness fails, even if no case of this run does.
        return (
            "waived" if waiver and (status == "failed" or (waiver.level == level and found.cases)) else status
        )

    def summary(self) -> dict[str, dict[str, str | None]]:
        """By area, and then by level."""
        return {
            area: {
                level: _overall(
                    self.status(found, level) for found in self.findings if found.law.area == area
                )
                for level in LEVELS
            }
            for area in AREAS
        }

    def blocking(self) -> list[Failure]:
        return [
            one
            for one in self.failures
            if self.plan.requires(one.level) and not self.waiver_for(one.law, one.level)
        ]

    def objections(self) -> list[str]:
        """Why the run does not pass."""
        reasons = [f"{one.law} is not {one.level}" for one in self.blocking()]
        reasons += map(stale_text, self.stale)
        summary = self.summary()
        if not any(summary[area]["correct"] in _CHECKED for area in AREAS):
            ops = self.reporter.subject.hello.ops
            why = (
                "its ops lack 'leaf'"
                if ops and "leaf" not in ops
                else "the backend supports none of these laws"
            )
            reasons.append(f"nothing was checked: {why}")
        if self._owes_order(summary["tapes"]) and summary["tapes"]["ordered"] not in _CHECKED:
            reasons.append("ordered was not checked: it needs the law tape.order, and the ops add and mul")
        return reasons

    def _owes_order(self, tapes: dict[str, str | None]) -> bool:
        """A higher level asks for it only of a backend that has tapes, in a run that includes its law."""
        if self.plan.require == "ordered":
            return True
        return self.plan.requires("ordered") and tapes["correct"] in _CHECKED and tapes["ordered"] is not None


def stale_text(waiver: Waiver) -> str:
    return f"the waiver of {waiver.law.id} is stale: its witness {waiver.witness_name} is now {waiver.level}"


def _overall(statuses: Iterable[str | None]) -> str | None:
    return min(filter(None, statuses), key=_PRECEDENCE.index, default=None)
