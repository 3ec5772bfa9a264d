"""A certificate as one HTML page, which needs no other file and runs no script."""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from tapelaws.certify.certificate import Certificate
from tapelaws.certify.failures import Failure
from tapelaws.certify.judging import LEVELS
from tapelaws.certify.reports.drawings import graph, histogram
from tapelaws.certify.reports.markup import tag
from tapelaws.certify.reports.text import plainly, verdict
from tapelaws.certify.running import ULP_BUCKETS, Findings
from tapelaws.checking.environment import environment
from tapelaws.formats.case_json import encode_case

_BUCKETS = ", ".join(f"{bucket:g}" for bucket in ULP_BUCKETS[:-1])
_HISTOGRAM = (
    f"A bar counts the cases whose largest error is up to {_BUCKETS}, or more ulps "
    "of the largest cell of its tensor."
)


def as_html(certificate: Certificate) -> bytes:
    title = f"tapelaws certificate of {certificate.reporter.subject.hello.name}"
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
    headings = ["law", *LEVELS, "cases", "inconclusive", "unsupported", "errors in ulps"]
    yield _table(headings, (_law_row(certificate, found) for found in certificate.findings if found.cases))
    if uncovered := [found.law.id for found in certificate.findings if not found.cases]:
        yield tag("p", f"Not covered: {', '.join(uncovered)}", class_="note")

    if certificate.conventions:
        yield tag("h2", "Conventions")
        yield _pairs(certificate.conventions)

    if certificate.failures:
        yield tag("h2", "Counterexamples")
    blocking = certificate.blocking()
    for failure in sorted(certificate.failures, key=lambda one: LEVELS.index(one.level)):
        yield _failure(certificate, failure, is_open=failure in blocking)

    setting = environment(certificate.reporter.subject.hello.versions)
    yield tag("h2", "Where it ran")
    yield _pairs({**setting["versions"], "platform": setting["platform"], **setting["hardware"]})


def _table(headings: list[str], rows: Iterable[Element]) -> Element:
    return tag(
        "div", tag("table", tag("tr", *(tag("th", heading) for heading in headings)), *rows), class_="wide"
    )


def _pairs(pairs: Mapping[str, object]) -> Element:
    return tag(
        "div",
        tag("table", *(tag("tr", tag("th", name), tag("td", str(value))) for name, value in pairs.items())),
        class_="wide",
    )


def _cell(status: str | None, anchor: str = "") -> Element:
    text, is_link = status or "", anchor and status in ("failed", "waived", "no")
    return tag("td", tag("a", text, href=f"#{anchor}") if is_link else text, class_=text)


def _law_row(certificate: Certificate, found: Findings) -> Element:
    law = found.law
    return tag(
        "tr",
        tag("th", law.id, title=law.statement),
        *(
            _cell(plainly(certificate, level, certificate.status(found, level)), f"{law.id}.{level}")
            for level in LEVELS
        ),
        tag("td", str(found.cases)),
        tag("td", str(found.tallies["correct"].inconclusive)),
        tag("td", str(found.tallies["correct"].unsupported)),
        tag("td", histogram(found.ulps) if found.ulps else ""),
    )


def _failure(certificate: Certificate, failure: Failure, is_open: bool) -> Element:
    waiver = certificate.waiver_for(failure.law, failure.level)
    first_line, _, rest = failure.text.partition("\n")
    attachments = {
        "The case": json.dumps(encode_case(failure.case)),
        "A script that needs only the framework": failure.script,
    }
    return tag(
        "details",
        tag("summary", first_line),
        # A link to something inside closed details opens them.
        tag("pre", rest, id=f"{failure.law}.{failure.level}"),
        *([tag("p", f"Waived: {waiver.reason}", class_="waived")] if waiver else []),
        tag("div", graph(failure.case, failure.place), class_="wide"),
        *(
            tag("details", tag("summary", name), tag("pre", text))
            for name, text in attachments.items()
            if text
        ),
        **({"open": ""} if is_open else {}),
    )
