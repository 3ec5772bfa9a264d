"""All that a run has found, and whether that is a pass."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapelaws.backends.foreign import unknown_names
from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import AREAS, area_of, chosen
from tapelaws.certify.declarations import Advice, declared
from tapelaws.certify.failures import Reported, reported
from tapelaws.certify.probes import conventions
from tapelaws.certify.waivers import Waiver, whole_laws
from tapelaws.checking.examining import Plan
from tapelaws.checking.failures import headline
from tapelaws.checking.findings import Cause, Finding, grouped
from tapelaws.checking.graded import LEVELS
from tapelaws.checking.outcomes import Coverage, Outcome, Tally
from tapelaws.checking.subject import Subject
from tapelaws.model.backend import Case
from tapelaws.model.tensors import ALL_DTYPES, DTYPES
from tapelaws.strategies.covering import LONG_SUMS, TOPICS
from tapelaws.strategies.scope import Scope

# A cell of the summary has the first of these that any of its laws has.
_PRECEDENCE = ("failed", "inconclusive", "waived", "passed", "not covered")


@dataclass(frozen=True)
class LeftOut:
    """What a run has not checked."""

    not_chosen: list[str]
    """Laws that `--law` has left out."""
    not_covered: list[str]
    """Laws of what the hello does not list."""
    lacking: list[str]
    """Ops and features with which more families would run."""
    unknown: list[str]
    too_old: dict[str, str]
    """By law, the call of our adapter that the library lacks."""
    beyond_limits: dict[str, list[str]]
    """By law, the families that have no case within the backend's limits."""
    unchecked: list[str]
    """Laws that are waived as a whole, or in most of their cases."""
    dtypes: list[str]
    """Those of the hello that `--dtype` has left out."""
    sampled: list[str]
    """Dtypes of 16 bits that got only a sample of their cases."""
    too_wide: list[str]
    """Laws of derivatives, whose bounds in 16 bits or TF32 mostly tell nothing."""


def with_waivers(plan: Plan, waivers: list[Waiver]) -> Plan:
    causes = tuple(cause for waiver in waivers for cause in waiver.causes)
    return replace(plan, waived=causes, waived_laws=frozenset(whole_laws(waivers)))


@dataclass
class Certificate:
    subject: Subject
    address: Address
    folder: Path
    """Where failing cases are saved."""
    plan: Plan
    waivers: list[Waiver]
    outcomes: list[Outcome] = field(default_factory=list)
    stale: dict[Waiver, str] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)
    faults: list[Reported] = field(default_factory=list)

    def take(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        for waiver in self.waivers:
            if waiver.law.id == outcome.law and (why := waiver.why_stale(self.subject, self.plan.waived)):
                self.stale[waiver] = why

    def probe(self) -> None:
        """Finds the backend's conventions, in the areas whose laws have run."""
        areas = {area_of(outcome.law) for outcome in self.outcomes}
        if "tapes" in areas:
            self.conventions |= conventions(self.subject)
        if "optimizers" in areas:
            self.conventions |= declared(self.subject)

    def conclude(self) -> None:
        """Groups the findings of all laws by fault, and saves a case of each."""
        findings = grouped(finding for outcome in self.outcomes for finding in outcome.findings)
        advice = Advice.on(findings, self.subject, self.address)
        self.faults = [
            reported(finding, self.subject, self.address, self.folder, advice) for finding in findings
        ]

    def faults_of(self, law: str, level: str | None = None) -> list[Reported]:
        """Those that are blamed on the law."""
        blamed = (fault for fault in self.faults if any(one.law == law for one in fault.finding.sightings))
        return [fault for fault in blamed if level in (None, fault.finding.level)]

    def waivers_of(self, law: str, level: str) -> list[Waiver]:
        """A waiver of another law counts too, if it covers a fault of this one."""
        fresh = (one for one in self.waivers if one.level == level and one not in self.stale)
        return [one for one in fresh if one.covers_in(law)]

    def status(self, outcome: Outcome, level: str) -> str | None:
        """None where the level does not apply to the law."""
        if not (tally := outcome.tallies.get(level)):
            return None
        findings = (finding for other in self.outcomes for finding in other.findings)
        is_blamed = any((one.law, one.level) == (outcome.law, level) for one in findings)
        if is_blamed or (tally.failed and (level == "bitwise" or not self.plan.requires(level))):
            return "failed"
        if self.shortfall(outcome, level):
            return "inconclusive" if tally.settled or tally.inconclusive else "not covered"
        # A waiver's witness fails, even if no case of this run does.
        if _is_waived(outcome, tally, level) or (outcome.cases and self.waivers_of(outcome.law, level)):
            return "waived"
        if tally is outcome.first and outcome.is_beyond_the_bounds:
            return "inconclusive"
        if tally.passed > tally.failed:
            return "passed"
        return "inconclusive" if outcome.first.settled else "not covered"

    def faults_in(self, outcome: Outcome, dtype: str) -> list[Reported]:
        """Those of the law at `correct` that show in this dtype."""

        def shows(one: Finding) -> bool:
            has_failed = not _dtypes_needed(one.cause) and outcome.by_dtype.get(dtype, Tally()).failed > 0
            return has_failed or dtype in _dtypes_shown(one.cause, one.found.case, one.shrunk.case)

        return [
            fault
            for fault in self.faults_of(outcome.law, "correct")
            if any(one.law == outcome.law and shows(one) for one in fault.finding.sightings)
        ]

    def status_in(self, outcome: Outcome, dtype: str) -> str:
        """At `correct`. No dtype has passed in a law that stopped early, had too little judged, or has a
        fault, waived or not, that is not known to spare it."""
        tally = outcome.by_dtype.get(dtype, Tally())
        if self.faults_in(outcome, dtype):
            return "failed"
        waivers = self.waivers_of(outcome.law, "correct") if outcome.cases else []
        waived = [pair for one in waivers for pair in one.covers_in(outcome.law)]
        is_witnessed = any(dtype in _dtypes_shown(cause, witness.case) for cause, witness in waived)
        if is_witnessed or _is_waived(outcome, tally, "correct"):
            return "waived"
        is_open = outcome.was_cut_short or outcome.shortfall("correct") or tally.is_mostly_unjudged
        sightings = (
            one for fault in self.faults_of(outcome.law, "correct") for one in fault.finding.sightings
        )
        causes = [*(one.cause for one in sightings if one.law == outcome.law), *(one for one, _ in waived)]
        may_reach_it = not all(map(_dtypes_needed, causes))
        if tally.passed > tally.failed and not (is_open or may_reach_it):
            return "passed"
        return "inconclusive" if tally.settled or tally.inconclusive else "not covered"

    def shortfall(self, outcome: Outcome, level: str) -> str | None:
        is_excused = outcome.was_cut_short or (outcome.law, level) in self.plan.waived_laws
        return None if is_excused else outcome.shortfall(level)

    def shortfalls(self, outcome: Outcome) -> list[str]:
        """Of the required levels. What is wrong with the lowest is wrong with the others too."""
        whys = (self.shortfall(outcome, level) for level in outcome.tallies if self.plan.requires(level))
        return [f"{outcome.law} was not checked: {why}" for why in whys if why][:1]

    def summary(self) -> dict[str, dict[str, str | None]]:
        """By area, and then by level."""
        areas: dict[str, list[Outcome]] = {area: [] for area in AREAS.values()}
        for outcome in self.outcomes:
            areas.setdefault(area_of(outcome.law), []).append(outcome)
        return {
            area: {level: _overall(self.status(one, level) for one in own) for level in LEVELS}
            for area, own in areas.items()
        }

    def total(self) -> Tally:
        """Of all laws, at the level `correct`."""
        return sum((one.first for one in self.outcomes), Tally())

    def left_out(self) -> LeftOut:
        ran = {outcome.law for outcome in self.outcomes}
        whole = {law for law, level in self.plan.waived_laws if self.plan.requires(level)}
        return LeftOut(
            [law.id for law in chosen() if law.id not in ran],
            [one.law for one in self.outcomes if not (one.cases or one.beyond_limits)],
            sorted({name for one in self.outcomes for name in one.lacking}),
            unknown_names(self.subject.hello()),
            {one.law: one.too_old for one in self.outcomes if one.too_old},
            {one.law: one.beyond_limits for one in self.outcomes if one.beyond_limits},
            [one.law for one in self.outcomes if one.law in whole or one.first.waived > one.first.judged],
            [
                dtype
                for dtype in Scope.of(self.subject.hello()).dtypes
                if dtype not in self.subject.scope.dtypes
            ],
            list(self.subject.sampled_dtypes),
            [one.law for one in self.outcomes if one.is_beyond_the_bounds],
        )

    def topics(self) -> dict[str, Counter[Coverage]]:
        """For each topic of the covering design, what became of its situations in all laws."""
        counts = {topic: Counter[Coverage]() for topic in (*TOPICS, LONG_SUMS)}
        for outcome in self.outcomes:
            for topic, own in outcome.situations.items():
                counts[topic].update(own.values())
        return {topic: own for topic, own in counts.items() if own}

    def objections(self) -> list[str]:
        """Why the run does not pass."""
        reasons = [headline(fault.finding.law, fault.finding.level) for fault in self.faults]
        reasons += self.stale.values()
        if not self.total().settled:
            reasons.append(f"nothing was checked: {self._why_nothing()}")
        reasons += (why for outcome in self.outcomes for why in self.shortfalls(outcome))
        too_wide = [one.is_beyond_the_bounds for one in self.outcomes if one.cases]
        if 0 < 2 * sum(too_wide) >= len(too_wide):
            reasons.append(f"the bounds of {sum(too_wide)} of the {len(too_wide)} laws are too wide to tell")
        return reasons + self.order_unchecked()

    def _why_nothing(self) -> str:
        ops, total = self.subject.hello().ops, self.total()
        if total.declined or total.inconclusive or total.uncovered:
            return "no case was judged"
        if any(outcome.beyond_limits for outcome in self.outcomes):
            return "no case lies within its limits"
        return (
            "its ops lack 'leaf'" if ops and "leaf" not in ops else "the backend supports none of these laws"
        )

    def order_unchecked(self) -> list[str]:
        """`bitwise` asks for `ordered` only of a backend that has tapes, in a run that includes its law."""
        tallies = [one.tallies["ordered"] for one in self.outcomes if "ordered" in one.tallies]
        is_owed = self.plan.require == "ordered" or (
            self.plan.requires("ordered") and tallies and self.subject.scope.has("leaf")
        )
        if is_owed and not any(tally.settled for tally in tallies) and not self.faults:
            return ["ordered was not checked: it needs the law tape.order, and the ops add and mul"]
        return []


def _is_waived(outcome: Outcome, tally: Tally, level: str) -> bool:
    """Another op's fault in a few of its cases does not fail a law, so the waiver does not mark it either."""
    is_spared = level == "correct" and not outcome.has_a_waived_fault
    return tally.waived > 0 and not (is_spared and tally.passed > tally.waived + tally.failed)


def _dtypes_needed(cause: Cause | None) -> frozenset[str]:
    """The waiver of a whole law names no cause."""
    return cause.traits & {*ALL_DTYPES} if cause else frozenset()


def _dtypes_shown(cause: Cause | None, *failing: Case) -> set[str]:
    """Those in which the fault is known to show."""
    met = {getattr(case, "dtype", "") for case in failing}
    # If it needs no dtype, that is because its case failed in float32 and float64 alike.
    is_varied = cause and not _dtypes_needed(cause) and not met.isdisjoint(DTYPES)
    return met.union(DTYPES if is_varied else _dtypes_needed(cause))


def _overall(statuses: Iterable[str | None]) -> str | None:
    return min(filter(None, statuses), key=_PRECEDENCE.index, default=None)
