"""A run of the laws as JSON and as JUnit XML."""

import json
import platform
import re
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any
from xml.etree import ElementTree

from tapelaws.checking.runner import Outcome
from tapelaws.formats.case_json import encode_case

FORMAT = 1
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Report:
    backend: str
    seed: int
    outcomes: list[Outcome]
    failures: dict[str, str]
    """The text of each failure, by law."""


def version_of(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"


def as_json(report: Report) -> bytes:
    document = {
        "format": FORMAT,
        "kind": "check",
        "backend": report.backend,
        "seed": report.seed,
        "passed": not report.failures,
        "versions": {
            "python": platform.python_version(),
            **{package: version_of(package) for package in ("tapelaws", "numpy", "hypothesis")},
        },
        "platform": platform.platform(),
        "laws": [_law_json(outcome, report.failures.get(outcome.law.id)) for outcome in report.outcomes],
    }
    return (json.dumps(document, indent=2) + "\n").encode()


def _law_json(outcome: Outcome, failure: str | None) -> dict[str, Any]:
    return {
        "id": outcome.law.id,
        "statement": outcome.law.statement,
        "status": "failed" if outcome.shrunk else "passed",
        "cases": outcome.cases,
        "seconds": round(outcome.seconds, 3),
        "failure": outcome.shrunk and {"message": failure, "case": encode_case(outcome.shrunk.case)},
    }


def as_junit(report: Report) -> bytes:
    totals = {
        "tests": str(len(report.outcomes)),
        "failures": str(len(report.failures)),
        "errors": "0",
        "time": f"{sum(outcome.seconds for outcome in report.outcomes):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    name = _xml_text(f"tapelaws.{report.backend}")
    suite = ElementTree.SubElement(root, "testsuite", totals, name=name)
    _add_property(suite, "seed", report.seed)
    for outcome in report.outcomes:
        test = ElementTree.SubElement(
            suite, "testcase", classname=name, name=outcome.law.id, time=f"{outcome.seconds:.3f}"
        )
        _add_property(test, "cases", outcome.cases)
        if text := _xml_text(report.failures.get(outcome.law.id, "")):
            ElementTree.SubElement(test, "failure", message=text.partition("\n")[0]).text = text
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _add_property(parent: ElementTree.Element, name: str, number: int) -> None:
    ElementTree.SubElement(
        ElementTree.SubElement(parent, "properties"), "property", name=name, value=str(number)
    )


def _xml_text(text: str) -> str:
    """XML cannot hold control characters even when escaped, so they are spelt out."""
    return _NOT_XML.sub(lambda match: ascii(match.group())[1:-1], text)
