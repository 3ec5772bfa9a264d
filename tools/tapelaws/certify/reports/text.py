"""A certificate on a terminal."""

import json
from collections.abc import Iterable, Iterator
from functools import partial

from tapelaws.certify.catalogue import chosen
from tapelaws.certify.certificate import Certificate
from tapelaws.certify.declarations import unlisted
from tapelaws.checking.graded import LEVELS
from tapelaws.checking.notation import counted
from tapelaws.checking.outcomes import Outcome

_LEVEL_COLUMN = len("inconclusive") + 2
_SHOWN_AS = {"failed": "FAILED", "passed": "ok", None: "-"}
_MOST_LAWS_NAMED = 8


def _row(name: str, cells: Iterable[str | None], rest: str = "") -> str:
    shown = (_SHOWN_AS.get(cell, str(cell)) for cell in cells)
    column = max(len(law.id) for law in chosen()) + 2
    return (name.ljust(column) + "".join(cell.ljust(_LEVEL_COLUMN) for cell in shown) + rest).rstrip()


def _statuses(certificate: Certificate, name: str, statuses: Iterable[str | None], rest: str = "") -> str:
    return _row(name, map(partial(plainly, certificate), LEVELS, statuses), rest)


def plainly(certificate: Certificate, level: str, status: str | None) -> str | None:
    """To miss a level that was not asked for is no failure."""
    return "no" if status == "failed" and not certificate.plan.requires(level) else status


def heading() -> str:
    return _row("law", LEVELS, "cases")


def law_line(certificate: Certificate, outcome: Outcome) -> str:
    counts = {kind: count for kind, count in vars(outcome.first).items() if count and kind != "passed"}
    notes = [f"{count} {kind}" for kind, count in counts.items()]
    notes += [
        f"see {law}" for law in dict.fromkeys(one.law for one in outcome.findings) if law != outcome.law
    ]
    notes += ["stopped early"] * outcome.was_cut_short
    cases = f"{outcome.cases} ({', '.join(notes)})" if notes else f"{outcome.cases}"
    return _statuses(
        certificate, outcome.law, (certificate.status(outcome, level) for level in LEVELS), cases
    )


def _named(laws: list[str]) -> str:
    return ", ".join(laws) if len(laws) <= _MOST_LAWS_NAMED else counted(len(laws), "law")


def left_out_lines(certificate: Certificate) -> Iterator[str]:
    left, limits = certificate.left_out(), certificate.subject.hello().limits
    if left.not_chosen:
        yield f"left out by --law: {len(left.not_chosen)} of {len(chosen())} laws"
    if left.dtypes:
        yield f"left out by --dtype: {', '.join(left.dtypes)}"
    if left.sampled:
        yield f"only a sample of the cases in {' and '.join(left.sampled)}: name one with --dtype for all"
    if left.not_covered:
        named = _named(left.not_covered)
        yield f"not covered, since the hello (what the backend says it has) lacks them: {named}"
    if left.too_wide:
        yield f"inconclusive, since their bounds are too wide in so few bits: {', '.join(left.too_wide)}"
    if left.lacking:
        yield f"more would be checked with these ops or features: {', '.join(left.lacking)}"
    ran = {outcome.law for outcome in certificate.outcomes}
    options = [
        f"{rule}'s {', '.join(names)}"
        for rule, names in unlisted(certificate.subject.hello()).items()
        if f"rule.{rule}" in ran
    ]
    if options:
        yield f"options that the hello does not list: {'; '.join(options)}"
    yield from (f"not checked: {unknown}" for unknown in left.unknown)
    for reason in dict.fromkeys(left.too_old.values()):
        laws = [law for law, why in left.too_old.items() if why == reason]
        yield f"not covered in {', '.join(laws)}: {reason}"
    if limits:
        yield f"left out by its limits: every case beyond {json.dumps(limits)}"
    for families in dict.fromkeys(map(tuple, left.beyond_limits.values())):
        laws = [law for law, own in left.beyond_limits.items() if tuple(own) == families]
        yield f"  and so, of {', '.join(laws)}: {', '.join(map(repr, families))}"
    if waived := certificate.total().waived:
        yield f"left out by waivers: {counted(waived, 'case')}"
    if left.unchecked:
        yield f"unchecked because of waivers: {', '.join(left.unchecked)}"


def situation_lines(certificate: Certificate) -> Iterator[str]:
    """A law is named where none of its situations of a topic was judged, and those of other laws were."""
    for topic, counts in certificate.topics().items():
        line = f"{topic}: {', '.join(f'{count} {coverage}' for coverage, count in counts.most_common())}"
        own = {one.law: one.situations[topic] for one in certificate.outcomes if topic in one.situations}
        missed = [law for law, situations in own.items() if "judged" not in situations.values()]
        yield f"{line}; none judged in {_named(missed)}" if missed and counts["judged"] else line


def closing_lines(certificate: Certificate) -> Iterator[str]:
    if situations := list(situation_lines(certificate)):
        yield "\nsituations that the ops were put through (--html and --json list them for each op):"
        yield from (f"  {line}" for line in situations)
    if left_out := list(left_out_lines(certificate)):
        yield "\n" + "\n".join(left_out)
    yield f"\narithmetic: {certificate.subject.hello().arithmetic}"
    if certificate.conventions:
        yield "\nconventions:"
        yield from (f"  {name}: {finding}" for name, finding in certificate.conventions.items())
    yield from (f"\n{fault.text}" for fault in certificate.faults)
    yield from (f"\n{why}" for why in certificate.stale.values())
    yield from (f"\n{why}" for outcome in certificate.outcomes for why in certificate.shortfalls(outcome))
    yield "\n" + _row("", LEVELS)
    for area, cells in certificate.summary().items():
        if any(cells.values()):
            yield _statuses(certificate, area, cells.values())
    yield "\n" + verdict(certificate)


def verdict(certificate: Certificate) -> str:
    name, level, total = certificate.subject.hello().name, certificate.plan.require, certificate.total()
    counts = f"{total.judged} judged, {total.declined} declined, {total.inconclusive} inconclusive"
    counts += "".join(
        f", {count} {kind}" for kind in ("waived", "uncovered") if (count := getattr(total, kind))
    )
    cases = sum(outcome.cases for outcome in certificate.outcomes)
    run = f"({cases} cases: {counts}; --seed {certificate.plan.seed}){_in_a_word(certificate)}"
    if (arithmetic := certificate.subject.hello().arithmetic) != "ieee":
        level += f" under {arithmetic}"
    if objections := certificate.objections():
        more = f", and {len(objections) - 1} more" if len(objections) > 1 else ""
        return f"{name} is NOT certified {level}: {objections[0]}{more} {run}"
    statuses = (certificate.status(outcome, one) for outcome in certificate.outcomes for one in LEVELS)
    waivers = ", with waivers" if total.waived or "waived" in statuses else ""
    return f"{name} is certified {level}{waivers} {run}"


def _in_a_word(certificate: Certificate) -> str:
    """What was left out, for a reader of the last line alone."""
    left = certificate.left_out()
    ruled_out = [one.law for one in certificate.outcomes if one.beyond_limits and not one.cases]
    parts = {
        f"{counted(len(left.not_chosen), 'law')} by --law": left.not_chosen,
        f"{counted(len(left.not_covered), 'law')} not listed in its hello": left.not_covered,
        f"{', '.join(left.dtypes)} by --dtype": left.dtypes,
        f"most cases in {' and '.join(left.sampled)}, without --dtype": left.sampled,
        "long axes by --size": certificate.plan.size == "small" and "long axes" in certificate.topics(),
        f"{counted(len(left.too_wide), 'law')} whose bounds are too wide": left.too_wide,
        "calls that the library lacks": left.too_old,
        f"{', '.join(ruled_out)} by its limits": ruled_out,
        "cases beyond its limits": certificate.subject.hello().limits,
        f"most cases of {', '.join(left.unchecked)}, by waivers": left.unchecked,
    }
    said = [words for words, applies in parts.items() if applies]
    return f"; left out: {'; '.join(said)}" if said else ""
