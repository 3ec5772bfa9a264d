"""A certificate for programs: JSON, and JUnit XML."""

import json
from typing import Any

from tapelaws.certify.certificate import Certificate, stale_text
from tapelaws.certify.failures import Failure
from tapelaws.certify.running import ULP_BUCKETS, Findings
from tapelaws.checking.junit import TestCase, junit
from tapelaws.checking.reports import environment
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
    def level_json(level: str) -> dict[str, Any]:
        tally, failure, waiver = (
            found.tallies[level],
            _failure(certificate, found, level),
            certificate.waiver_for(found.law.id, level),
        )
        return {
            "status": certificate.status(found, level),
            **{count: getattr(tally, count) for count in ("passed", "inconclusive", "unsupported")},
            "failure": failure
            and {"message": failure.text, "case": encode_case(failure.case), "script": failure.script},
            "waiver": waiver and waiver.reason,
        }

    return {
        "id": found.law.id,
        "statement": found.law.statement,
        "area": found.law.area,
        "cases": found.cases,
        "seconds": round(found.seconds, 3),
        "lacking": sorted(found.lacking),
        "ulps": {f"{bucket:g}": found.ulps[bucket] for bucket in ULP_BUCKETS},
        "levels": {level: level_json(level) for level in found.tallies},
    }


def _failure(certificate: Certificate, found: Findings, level: str) -> Failure | None:
    return next((one for one in certificate.failures if (one.law, one.level) == (found.law.id, level)), None)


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
    waivers = [
        certificate.waiver_for(law, one.level)
        for one in certificate.failures
        if one.law == law and certificate.plan.requires(one.level)
    ]
    status = found.tallies["correct"].status
    skipped = next(
        (f"waived: {one.reason}" for one in waivers if one),
        None if status in ("passed", "failed") else status,
    )
    return TestCase(law, found.cases, found.seconds, "\n\n".join(texts) or None, None if texts else skipped)
