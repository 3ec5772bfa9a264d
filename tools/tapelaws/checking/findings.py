"""What a run has found, and which findings are one fault."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tapelaws.checking.judging import DIES, HANGS, Failure, covers
from tapelaws.checking.sites import ops_in
from tapelaws.checking.traits import OF_SHAPES, OF_WIRING, Traits, are_among, split, stem
from tapelaws.laws.expect import Mismatch
from tapelaws.model.backend import FEATURES, Case
from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import ALL_DTYPES, HALF_DTYPES

# These change where a fault sets in, more than which fault it is.
_CIRCUMSTANCES = {
    *(*ALL_DTYPES, "seed", "no ops", "several ops", "steps >= {}", "parameters >= {}"),
    *("rank >= 2", "rank >= 3", "rank >= 4"),
}
# What a kernel makes of a shape that it cannot handle may show in any op, and as any wrong number.
_EXTREMES = {"empty", "rank >= {}"}
# A fault that needs one of these most likely lies in code that many ops or optimizers share.
_STRUCTURAL = {*OF_SHAPES, *OF_WIRING, *FEATURES, "depth > {}"}


@dataclass(frozen=True)
class Cause:
    """Cases with these traits fail this level in this manner."""

    level: str
    manner: str
    traits: Traits

    @property
    def is_fatal(self) -> bool:
        """Each such case costs a timeout or a new process, so no more of them are sent."""
        return self.manner == HANGS or self.manner.startswith(DIES)

    def explains(self, failure: Failure) -> bool:
        return covers(self.manner, failure.manner) and are_among(self.traits, failure.sites)

    def includes(self, other: "Cause") -> bool:
        return self.level == other.level and covers(self.manner, other.manner) and self.traits <= other.traits


@dataclass(frozen=True)
class Control:
    """A case that has the traits of a cause, and not its fault."""

    case: Case
    other_faults: tuple[Failure, ...] = ()


@dataclass(frozen=True)
class Finding:
    law: str
    """The one that is blamed."""
    met_in: str
    cause: Cause
    found: Failure
    shrunk: Failure
    recurs: bool = True
    """Whether the case failed again when it was run again."""
    control: Control | None = None
    others: tuple["Finding", ...] = ()
    """The same fault, where it has shown in other laws or with other traits."""

    @property
    def level(self) -> str:
        return self.cause.level

    @property
    def sightings(self) -> tuple["Finding", ...]:
        return (self, *self.others)

    @property
    def laws(self) -> list[str]:
        """All that it is blamed on, or was met in."""
        return list(dict.fromkeys(law for one in self.sightings for law in (one.law, one.met_in)))

    @property
    def causes(self) -> list[Cause]:
        """Those of all sightings, but for any that another includes. This one's comes first."""
        every = list(dict.fromkeys(one.cause for one in self.sightings))
        widest = (one for one in every if not any(other != one and other.includes(one) for other in every))
        return sorted(widest, key=lambda one: not one.includes(self.cause))

    @property
    def controls(self) -> list[Case]:
        """What seemed another fault may since have been grouped with this one."""
        every = (one.control for one in self.sightings if one.control)
        return [
            one.case
            for one in every
            if not any(cause.explains(way) for cause in self.causes for way in one.other_faults)
        ]


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """One for each fault. It is shown by a case from the law that it blames, if there is one."""
    groups: list[list[Finding]] = []
    for finding in findings:
        near = [group for group in groups if any(_are_one_fault(finding, one) for one in _core_of(group))]
        if not near:
            groups.append([finding])
            continue
        if _needs_several_ops(finding):
            near = near[:1]
        near[0] += [*(one for group in near[1:] for one in group), finding]
        groups = [group for group in groups if not any(group is merged for merged in near[1:])]
    ranked = (sorted(group, key=lambda one: (not one.recurs, one.law != one.met_in)) for group in groups)
    return [replace(first, others=tuple(others)) for first, *others in ranked]


def _needs_several_ops(finding: Finding) -> bool:
    """It may then have a fault of each, and must not be the link that makes one group of those."""
    return len(_essence(finding)[0]) > 1


def _core_of(group: list[Finding]) -> list[Finding]:
    return [one for one in group if not _needs_several_ops(one)] or group


def _are_one_fault(a: Finding, b: Finding) -> bool:
    """A guess, which only decides what is shown together. A waiver keeps each cause as narrow as it is."""
    if a.level != b.level:
        return False
    errors, is_fatal = (a.shrunk.error, b.shrunk.error), a.cause.is_fatal or b.cause.is_fatal
    are_alike = covers(a.cause.manner, b.cause.manner) or covers(b.cause.manner, a.cause.manner)
    are_numbers = all(isinstance(error, Mismatch) for error in errors)
    are_errors = all(isinstance(error, Refusal) for error in errors) and not is_fatal
    are_errors &= a.shrunk.origin == b.shrunk.origin
    (owners_a, facts_a), (owners_b, facts_b) = _essence(a), _essence(b)
    # Which steps an op keeps in 16 bits is a matter of its own kernel.
    if are_numbers and not owners_a & owners_b and any(one.cause.traits & {*HALF_DTYPES} for one in (a, b)):
        return False
    # A backend's own message names its fault. What fails by chance has no traits to go by, but it does not
    # explain a wrong number that another op gives every time.
    is_steady_elsewhere = are_numbers and (a.recurs or b.recurs) and not owners_a & owners_b
    if are_alike and (are_errors or not ((a.recurs and b.recurs) or is_steady_elsewhere)):
        return True
    if _follows_from(a, b) or _follows_from(b, a):
        return True
    if (are_alike or are_numbers) and facts_a & facts_b & _EXTREMES:
        return True
    if facts_a == facts_b and facts_a & _EXTREMES and facts_a & set(OF_WIRING):
        return True
    if owners_a != owners_b:
        return are_alike and facts_a == facts_b and bool(facts_a & _STRUCTURAL)
    if facts_a == facts_b:
        return are_alike or are_numbers or bool(facts_a)
    return are_alike and (facts_a < facts_b or facts_b < facts_a)


def _follows_from(later: Finding, first: Finding) -> bool:
    """An op's fault may look quite different once its result has gone through other ops."""
    if not (ops_in(first.shrunk.case) == 1 < ops_in(later.shrunk.case) and _essence(first)[1]):
        return False
    return all(trait in later.cause.traits for trait in first.cause.traits if _is_essential(split(trait)[1]))


def _is_essential(fact: str) -> bool:
    return fact not in _CIRCUMSTANCES and stem(fact) not in _CIRCUMSTANCES


def _essence(finding: Finding) -> tuple[set[str], set[str]]:
    """Its ops or optimizers, and what else it needs."""
    pairs = list(map(split, finding.cause.traits))
    facts = {stem(fact) for _, fact in pairs if fact and _is_essential(fact)}
    return {owner for owner, _ in pairs if owner}, facts
