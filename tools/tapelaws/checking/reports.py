"""A run of the laws as JSON and as JUnit XML."""

import json
from dataclasses import dataclass
from typing import Any

from tapelaws.checking.environment import environment
from tapelaws.checking.junit import TestCase, junit
from tapelaws.checking.outcomes import Outcome
from tapelaws.formats.case_json import encode_case
from tapelaws.laws.registry import REGISTRY

FORMAT = 1


@dataclass(frozen=True)
class Report:
    backend: str
    seed: int
    outcomes: list[Outcome]
    failures: dict[str, str]
    """The text of each failure, by law."""


def as_json(report: Report) -> bytes:
    document = {
        "format": FORMAT,
        "kind": "check",
        "backend": report.backend,
        "seed": report.seed,
        "passed": not report.failures,
        **environment(),
        "laws": [_law_json(outcome, report.failures.get(outcome.law)) for outcome in report.outcomes],
    }
    return (json.dumps(document, indent=2) + "\n").encode()


def _law_json(outcome: Outcome, failure: str | None) -> dict[str, Any]:
    case = encode_case(outcome.findings[0].shrunk.case) if outcome.findings else None
    return {
        "id": outcome.law,
        "statement": REGISTRY[outcome.law].statement,
        "status": "failed" if failure else "passed",
        "cases": outcome.cases,
        "seconds": round(outcome.seconds, 3),
        "failure": failure and {"message": failure, "case": case},
    }


def as_junit(report: Report) -> bytes:
    tests = [
        TestCase(one.law, {"cases": one.cases}, one.seconds, report.failures.get(one.law))
        for one in report.outcomes
    ]
    return junit(report.backend, report.seed, tests)
