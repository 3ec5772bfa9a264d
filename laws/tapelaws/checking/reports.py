"""A run of the laws as JSON and as JUnit XML."""

import json
from dataclasses import dataclass
from typing import Any

from tapelaws.checking.environment import environment
from tapelaws.checking.junit import TestCase, junit
from tapelaws.checking.runner import Outcome
from tapelaws.formats.case_json import encode_case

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
    tests = [
        TestCase(one.law.id, one.cases, one.seconds, report.failures.get(one.law.id))
        for one in report.outcomes
    ]
    return junit(report.backend, report.seed, tests)
