"""A certificate on a terminal."""

from collections.abc import Iterable, Iterator
from functools import partial

from tapelaws.certify.catalogue import LAWS
from tapelaws.certify.certificate import Certificate, stale_text
from tapelaws.certify.judging import LEVELS
from tapelaws.certify.running import Findings

_LAW_COLUMN = max(len(law.id) for law in LAWS) + 2
_LEVEL_COLUMN = len("inconclusive") + 2
_SHOWN_AS = {"failed": "FAILED", "passed": "ok", None: "-"}


def _row(name: str, cells: Iterable[str | None], rest: str = "") -> str:
    shown = (_SHOWN_AS.get(cell, str(cell)) for cell in cells)
    return (name.ljust(_LAW_COLUMN) + "".join(cell.ljust(_LEVEL_COLUMN) for cell in shown) + rest).rstrip()


def _statuses(certificate: Certificate, name: str, statuses: Iterable[str | None], rest: str = "") -> str:
    return _row(name, map(partial(plainly, certificate), LEVELS, statuses), rest)


def plainly(certificate: Certificate, level: str, status: str | None) -> str | None:
    """To miss a level that was not asked for is no failure."""
    return "no" if status == "failed" and not certificate.plan.requires(level) else status


def heading() -> str:
    return _row("law", LEVELS, "cases")


def law_line(certificate: Certificate, found: Findings) -> str:
    tally = found.tallies["correct"]
    counts = {"inconclusive": tally.inconclusive, "unsupported": tally.unsupported}
    notes = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    cases = f"{found.cases} ({notes})" if notes else f"{found.cases}"
    return _statuses(certificate, found.law.id, (certificate.status(found, level) for level in LEVELS), cases)


def closing_lines(certificate: Certificate) -> Iterator[str]:
    if uncovered := [found.law.id for found in certificate.findings if not found.cases]:
        yield f"\nnot covered: {', '.join(uncovered)}"
    if lacking := sorted({name for found in certificate.findings for name in found.lacking}):
        yield f"more would be checked with: {', '.join(lacking)}"
    if certificate.conventions:
        yield "\nconventions:"
        yield from (f"  {name}: {finding}" for name, finding in certificate.conventions.items())
    yield from (f"\n{failure.text}" for failure in certificate.blocking())
    yield from (f"\n{stale_text(waiver)}" for waiver in certificate.stale)
    if others := len(certificate.failures) - len(certificate.blocking()):
        folder = certificate.reporter.folder
        yield f"\n{folder} has an example of each 'no' and 'waived' ({others}), which do not fail the run"
    yield "\n" + _row("", LEVELS)
    yield from (
        _statuses(certificate, area, cells.values())
        for area, cells in certificate.summary().items()
        if any(cells.values())
    )
    yield "\n" + verdict(certificate)


def verdict(certificate: Certificate) -> str:
    name, level = certificate.reporter.subject.hello.name, certificate.plan.require
    cases = sum(found.cases for found in certificate.findings)
    seconds = sum(found.seconds for found in certificate.findings)
    run = f"{cases} cases in {seconds:.1f} s, --seed {certificate.plan.seed}"
    if objections := certificate.objections():
        more = f", and {len(objections) - 1} more" if len(objections) > 1 else ""
        return f"{name} is NOT certified {level}: {objections[0]}{more} ({run})"
    waived = any(
        certificate.status(found, one) == "waived" for found in certificate.findings for one in LEVELS
    )
    return f"{name} is certified {level}{', with waivers' if waived else ''} ({run})"
