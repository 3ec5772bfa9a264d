"""A certificate for programs: JSON, and JUnit XML."""

import json
from typing import Any

from tapelaws.certify.certificate import Certificate, stale_text
from tapelaws.certify.failures import Failure
from tapelaws.certify.running import ULP_BUCKETS, Findings
from tapelaws.checking.environment import environment
from tapelaws.checking.junit import TestCase, junit
from tapelaws.formats.answer_json import encode_hello
from tapelaws.formats.case_json import encode_case

FORMAT = 1


def as_json(certificate: Certificate) -> bytes:
    hello = certificate.reporter.subject.hello
    document = {
        "format": FORMAT,
        "kind": "certificate",
        "backend": encode_hello(hello),
        "seed": certificate.plan.seed,
        "require": certificate.plan.require,
        "passed": not certificate.objections(),
        "objections": certificate.objections(),
        **environment(hello.versions),
        "profiles": certificate.reporter.subject.scope.profiles,
        "cases": sum(found.cases for found in certificate.findings),
        "summary": certificate.summary(),
        "conventions": certificate.conventions,
        "laws": [_law_json(certificate, found) for found in certificate.findings],
    }
    return (json.dumps(document, indent=2) + "\n").encode()


def _law_json(certificate: Certificate, found: Findings) -> dict[str, Any]:
    return {
        "id": found.law.id,
        "statement": found.law.statement,
        "area": found.law.area,
        "cases": found.cases,
        "seconds": round(found.seconds, 3),
        "lacking": sorted(found.lacking),
        "ulps": {f"{bucket:g}": found.ulps[bucket] for bucket in ULP_BUCKETS},
        "levels": {level: _level_json(certificate, found, level) for level in found.tallies},
    }


def _level_json(certificate: Certificate, found: Findings, level: str) -> dict[str, Any]:
    law, tally = found.law.id, found.tallies[level]
    failure = next((one for one in certificate.failures if (one.law, one.level) == (law, level)), None)
    waiver = certificate.waiver_for(law, level)
    return {
        "status": certificate.status(found, level),
        "passed": tally.passed,
        "inconclusive": tally.inconclusive,
        "unsupported": tally.unsupported,
        "failure": failure and _failure_json(failure),
        "waiver": waiver and waiver.reason,
    }


def _failure_json(failure: Failure) -> dict[str, Any]:
    return {"message": failure.text, "case": encode_case(failure.case), "script": failure.script}


def as_junit(certificate: Certificate) -> bytes:
    """One test for each law. It fails exactly where the run does."""
    tests = [law_test(certificate, found) for found in certificate.findings]
    if not any(test.failure for test in tests) and (objections := certificate.objections()):
        tests.append(TestCase("coverage", 0, 0, failure="\n".join(objections)))
    return junit(certificate.reporter.subject.hello.name, certificate.plan.seed, tests)


def law_test(certificate: Certificate, found: Findings) -> TestCase:
    law = found.law.id
    texts = [one.text for one in certificate.blocking() if one.law == law]
    texts += [stale_text(one) for one in certificate.stale if one.law.id == law]
    if texts:
        return TestCase(law, found.cases, found.seconds, failure="\n\n".join(texts))
    return TestCase(law, found.cases, found.seconds, skipped=_why_skipped(certificate, found))


def _why_skipped(certificate: Certificate, found: Findings) -> str | None:
    for level, tally in found.tallies.items():
        waiver = certificate.waiver_for(found.law.id, level)
        if waiver and tally.found and certificate.plan.requires(level):
            return f"waived: {waiver.reason}"
    status = found.tallies["correct"].status
    return None if status in ("passed", "failed") else status
