"""A certificate as one HTML page, which needs no other file and runs no script."""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from tapelaws.certify.catalogue import law_of_certify
from tapelaws.certify.certificate import Certificate
from tapelaws.certify.failures import Reported
from tapelaws.certify.reports.drawings import graph, histogram
from tapelaws.certify.reports.markup import tag
from tapelaws.certify.reports.text import left_out_lines, plainly, verdict
from tapelaws.checking.environment import environment
from tapelaws.checking.graded import LEVELS
from tapelaws.checking.outcomes import ULP_BUCKETS, Outcome
from tapelaws.formats.case_json import encode_case

MOST_CHARACTERS = 1_000_000
_BUCKETS = ", ".join(f"{bucket:g}" for bucket in ULP_BUCKETS[:-1])
_COUNTS = ("judged", "declined", "inconclusive", "waived")
_HISTOGRAM = (
    f"A bar counts the cases whose largest error is up to {_BUCKETS}, or more ulps "
    "of the largest element of its tensor."
)


def as_html(certificate: Certificate) -> bytes:
    title = f"tapelaws certificate of {certificate.subject.hello().name}"
    page = tag("html", _head(title), tag("body", tag("h1", title), *_sections(certificate)), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n".encode()


def _head(title: str) -> Element:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        tag("style", files("tapelaws.certify.reports").joinpath("page.css").read_text()),
    )


def _sections(certificate: Certificate) -> Iterator[Element]:
    objections = certificate.objections()
    yield tag("p", verdict(certificate), class_=f"verdict {'failed' if objections else 'passed'}")
    if len(objections) > 1:
        yield tag("ul", *(tag("li", text) for text in objections))
    areas = certificate.summary().items()
    rows = (
        tag("tr", tag("th", area), *(_cell(plainly(certificate, *cell)) for cell in cells.items()))
        for area, cells in areas
    )
    yield _table(["", *LEVELS], rows)

    yield tag("h2", "Laws")
    yield tag("p", _HISTOGRAM, class_="note")
    headings = ["law", *LEVELS, "cases", *_COUNTS, "errors in ulps"]
    yield _table(headings, (_law_row(certificate, one) for one in certificate.outcomes if one.cases))

    if topics := list(certificate.topics()):
        yield tag("h2", "Situations")
        yield tag(
            "p", "How many of each op's situations were judged. Open a cell to see them.", class_="note"
        )
        designed = (one for one in certificate.outcomes if one.situations)
        yield _table(["law", *topics], (_situations_row(one, topics) for one in designed))

    if left_out := list(left_out_lines(certificate)):
        yield tag("h2", "Left out")
        yield tag("ul", *(tag("li", line) for line in left_out))

    if certificate.conventions:
        yield tag("h2", "Conventions")
        yield _pairs(certificate.conventions)

    if certificate.faults:
        yield tag("h2", "Findings")
    yield from (_fault(fault, f"finding-{number}") for number, fault in enumerate(certificate.faults))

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


def _table(headings: list[str], rows: Iterable[Element]) -> Element:
    top = [tag("tr", *(tag("th", heading) for heading in headings))] if headings else []
    return tag("div", tag("table", *top, *rows), class_="wide")


def _pairs(pairs: Mapping[str, object]) -> Element:
    return _table([], (tag("tr", tag("th", name), tag("td", str(value))) for name, value in pairs.items()))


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


def _if_short(text: str) -> str:
    return text if len(text) <= MOST_CHARACTERS else "It is too long for this page. See the saved file."


def _fault(fault: Reported, anchor: str) -> Element:
    first_line, _, rest = fault.text.partition("\n")
    case = fault.finding.shrunk.case
    texts = {"The case": json.dumps(encode_case(case)), "A script without tapelaws": fault.script}
    more = (
        tag("details", tag("summary", name), tag("pre", _if_short(text)))
        for name, text in texts.items()
        if text
    )
    shown = tag("pre", rest, id=anchor), tag("div", graph(case, fault.place), class_="wide")
    return tag("details", tag("summary", first_line), *shown, *more, open="")
