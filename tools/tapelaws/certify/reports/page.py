"""A certificate as one HTML page, which needs no other file and runs no script."""

import json
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from tapelaws.certify.catalogue import law_of_certify
from tapelaws.certify.certificate import Certificate
from tapelaws.certify.failures import Reported
from tapelaws.certify.reports.drawings import graph, histogram
from tapelaws.certify.reports.markup import case_and_script, document, table, tag
from tapelaws.certify.reports.text import left_out_lines, plainly, verdict
from tapelaws.checking.environment import environment
from tapelaws.checking.failures import headline
from tapelaws.checking.graded import LEVELS
from tapelaws.checking.outcomes import Outcome
from tapelaws.formats.case_json import encode_case

_COUNTS = ("judged", "declined", "inconclusive", "waived")
_HISTOGRAM = (
    "Each histogram counts a law's cases by their largest error, in ulps of the tensor's largest element. "
    "A bar takes the errors up to the number below it."
)


def as_html(certificate: Certificate) -> bytes:
    return document(f"tapelaws certificate of {certificate.subject.hello().name}", _sections(certificate))


def _sections(certificate: Certificate) -> Iterator[Element]:
    objections = certificate.objections()
    yield tag("p", verdict(certificate), class_=f"verdict {'failed' if objections else 'passed'}")
    others = objections[len(certificate.faults) :]  # The findings come first among them.
    if others:
        yield tag("ul", *(tag("li", text) for text in others))

    if certificate.faults:
        yield tag("h2", "Findings")
    anchors = {f"finding-{number}": fault for number, fault in enumerate(certificate.faults)}
    if len(anchors) > 1:
        yield tag("ol", *(tag("li", _summary(fault, anchor)) for anchor, fault in anchors.items()))
    yield from (_fault(fault, anchor) for anchor, fault in anchors.items())

    yield tag("h2", "Levels")
    areas = certificate.summary().items()
    rows = (
        tag("tr", tag("th", area), *(_cell(plainly(certificate, *cell)) for cell in cells.items()))
        for area, cells in areas
        if any(cells.values())
    )
    yield table(["", *LEVELS], rows)

    yield tag("h2", "Laws")
    yield tag("p", _HISTOGRAM, class_="note")
    headings = ["law", *LEVELS, "cases", *_COUNTS, "errors in ulps"]
    yield table(headings, (_law_row(certificate, one) for one in certificate.outcomes if one.cases))

    if topics := list(certificate.topics()):
        yield tag("h2", "Situations")
        yield tag(
            "p", "How many of each op's situations were judged. Open a cell to see them.", class_="note"
        )
        designed = (one for one in certificate.outcomes if one.situations)
        yield table(["law", *topics], (_situations_row(one, topics) for one in designed))

    if left_out := list(left_out_lines(certificate)):
        yield tag("h2", "Left out")
        yield tag("ul", *(tag("li", line) for line in left_out))

    if certificate.conventions:
        yield tag("h2", "Conventions")
        yield _pairs(certificate.conventions)

    if waivers := [one for one in certificate.waivers if one not in certificate.stale]:
        yield tag("h2", "Waivers")
        yield tag("ul", *(tag("li", f"{one.law.id}: {one.reason}") for one in waivers))

    setting = environment(certificate.subject.hello().versions)
    yield tag("h2", "Where it ran")
    yield _pairs(
        {
            **setting["versions"],
            "platform": setting["platform"],
            **setting["hardware"],
            "arithmetic": certificate.subject.hello().arithmetic,
        }
    )


def _pairs(pairs: Mapping[str, object]) -> Element:
    return table([], (tag("tr", tag("th", name), tag("td", str(value))) for name, value in pairs.items()))


def _cell(status: str | None, anchor: str = "") -> Element:
    text = status or ""
    return tag("td", tag("a", text, href=f"#{anchor}") if anchor else text, class_=text)


def _law_row(certificate: Certificate, outcome: Outcome) -> Element:
    def cell(level: str) -> Element:
        faults = certificate.faults_of(outcome.law, level)
        anchor = f"finding-{certificate.faults.index(faults[0])}" if faults else ""
        return _cell(plainly(certificate, level, certificate.status(outcome, level)), anchor)

    return tag(
        "tr",
        tag("th", outcome.law, title=law_of_certify(outcome.law).statement),
        *map(cell, LEVELS),
        tag("td", str(outcome.cases)),
        *(tag("td", str(getattr(outcome.first, count))) for count in _COUNTS),
        tag("td", histogram(outcome.ulps) if outcome.ulps else ""),
    )


def _situations_row(outcome: Outcome, topics: list[str]) -> Element:
    def cell(own: Mapping[str, str]) -> Element:
        items = (
            tag("li", name if became == "judged" else f"{name}: {became}") for name, became in own.items()
        )
        count = f"{[*own.values()].count('judged')} of {len(own)}"
        return tag("td", tag("details", tag("summary", count), tag("ul", *items)) if own else "")

    return tag("tr", tag("th", outcome.law), *(cell(outcome.situations.get(topic, {})) for topic in topics))


def _summary(fault: Reported, anchor: str) -> Element:
    finding = fault.finding
    link = tag("a", headline(finding.law, finding.level), href=f"#{anchor}")
    return tag("span", link, f": {finding.cause.manner}")


def _fault(fault: Reported, anchor: str) -> Element:
    first_line, _, rest = fault.text.partition("\n")
    case = fault.finding.shrunk.case
    shown = tag("h4", first_line), tag("pre", rest), tag("div", graph(case, fault.place), class_="wide")
    return tag("section", *shown, *case_and_script(json.dumps(encode_case(case)), fault.script), id=anchor)
