"""A certificate for programs: JSON, and JUnit XML."""

import json
from dataclasses import asdict
from typing import Any

from tapelaws.certify.catalogue import area_of, law_of_certify
from tapelaws.certify.certificate import Certificate
from tapelaws.certify.failures import Reported
from tapelaws.certify.reports.text import left_out_lines
from tapelaws.checking.environment import environment
from tapelaws.checking.failures import headline
from tapelaws.checking.junit import TestCase, junit
from tapelaws.checking.outcomes import ULP_BUCKETS, Outcome, Tally
from tapelaws.checking.traits import in_brief
from tapelaws.formats.answer_json import encode_hello
from tapelaws.formats.case_json import encode_case

FORMAT = 4


def counts(tally: Tally) -> dict[str, int]:
    return {"judged": tally.judged, **asdict(tally)}


def as_json(certificate: Certificate) -> bytes:
    hello = certificate.subject.hello()
    document = {
        "format": FORMAT,
        "kind": "certificate",
        "backend": encode_hello(hello),
        "arithmetic": hello.arithmetic,
        "dtypes": certificate.subject.scope.dtypes,
        "seed": certificate.plan.seed,
        "scale": certificate.plan.scale,
        "size": certificate.plan.size,
        "require": certificate.plan.require,
        "passed": not certificate.objections(),
        "objections": certificate.objections(),
        **environment(hello.versions),
        "profiles": certificate.subject.scope.profiles,
        "cases": sum(outcome.cases for outcome in certificate.outcomes),
        "counts": counts(certificate.total()),
        "left_out": asdict(certificate.left_out()),
        "summary": certificate.summary(),
        "conventions": certificate.conventions,
        "findings": [_finding_json(fault) for fault in certificate.faults],
        "laws": [_law_json(certificate, outcome) for outcome in certificate.outcomes],
    }
    return (json.dumps(document, indent=2) + "\n").encode()


def _finding_json(fault: Reported) -> dict[str, Any]:
    finding = fault.finding
    covers = [{"fails": cause.manner, "when": in_brief(cause.traits)} for cause in finding.causes]
    about = {"law": finding.law, "level": finding.level, "seen_in": finding.laws, "covers": covers}
    others = {one.finding.law: _failure_json(one) for one in fault.in_other_laws}
    return about | _failure_json(fault) | {"in_other_laws": others}


def _failure_json(fault: Reported) -> dict[str, Any]:
    return {"message": fault.text, "case": encode_case(fault.finding.shrunk.case), "script": fault.script}


def _law_json(certificate: Certificate, outcome: Outcome) -> dict[str, Any]:
    return {
        "id": outcome.law,
        "statement": law_of_certify(outcome.law).statement,
        "area": area_of(outcome.law),
        "cases": outcome.cases,
        "seconds": round(outcome.seconds, 3),
        "lacking": sorted(outcome.lacking),
        "situations": outcome.situations,
        "ulps": {f"{bucket:g}": outcome.ulps[bucket] for bucket in ULP_BUCKETS},
        "levels": {level: _level_json(certificate, outcome, level) for level in outcome.tallies},
        "dtypes": {
            dtype: _dtype_json(certificate, outcome, dtype)
            for dtype in certificate.subject.scope.dtypes
            if outcome.by_dtype
        },
    }


def _dtype_json(certificate: Certificate, outcome: Outcome, dtype: str) -> dict[str, Any]:
    return {
        "status": certificate.status_in(outcome, dtype),
        **counts(outcome.by_dtype.get(dtype, Tally())),
        "findings": [certificate.faults.index(fault) for fault in certificate.faults_in(outcome, dtype)],
    }


def _level_json(certificate: Certificate, outcome: Outcome, level: str) -> dict[str, Any]:
    tally, faults = outcome.tallies[level], certificate.faults_of(outcome.law, level)
    return {
        "status": certificate.status(outcome, level),
        **counts(tally),
        "unsupported": tally.declined + tally.uncovered,
        "failure": _failure_json(faults[0]) if faults else None,
        "waiver": "; ".join(one.reason for one in certificate.waivers_of(outcome.law, level)) or None,
    }


def as_junit(certificate: Certificate) -> bytes:
    """One test for each law. Some test fails exactly where the run does."""
    tests = [law_test(certificate, outcome) for outcome in certificate.outcomes]
    for law in certificate.left_out().not_chosen:
        if texts := _fault_texts(certificate, law):
            tests.append(TestCase(law, {}, 0, failure="\n\n".join(texts)))
    if not any(test.failure for test in tests) and (objections := certificate.objections()):
        tests.append(TestCase("coverage", {}, 0, failure="\n".join(objections)))
    about = {**counts(certificate.total()), "left_out": "; ".join(left_out_lines(certificate))}
    return junit(certificate.subject.hello().name, certificate.plan.seed, tests, **about)


def _fault_texts(certificate: Certificate, law: str) -> list[str]:
    return [
        fault.text
        if fault.finding.law == law
        else f"{headline(law, fault.finding.level)}, by the fault that {fault.finding.law} shows"
        for fault in certificate.faults_of(law)
    ]


def law_test(certificate: Certificate, outcome: Outcome) -> TestCase:
    texts = _fault_texts(certificate, outcome.law) + certificate.shortfalls(outcome)
    texts += [why for waiver, why in certificate.stale.items() if waiver.law.id == outcome.law]
    texts += certificate.order_unchecked() if "ordered" in outcome.tallies else []
    failure, skipped = ("\n\n".join(texts), None) if texts else (None, _why_skipped(certificate, outcome))
    return TestCase(
        outcome.law, {"cases": outcome.cases, **counts(outcome.first)}, outcome.seconds, failure, skipped
    )


def _why_skipped(certificate: Certificate, outcome: Outcome) -> str | None:
    for level in filter(certificate.plan.requires, outcome.tallies):
        if certificate.status(outcome, level) == "waived":
            reasons = [one.reason for one in certificate.waivers_of(outcome.law, level)]
            return f"waived: {'; '.join(reasons) or f'{outcome.tallies[level].waived} cases, by other laws'}"
    if (status := certificate.status(outcome, "correct")) == "passed":
        return None
    blamed = ", ".join(dict.fromkeys(finding.law for finding in outcome.findings))
    detail = f"its cases fail by a fault of {blamed}" if blamed else outcome.too_old
    return f"{status}: {detail}" if detail else status
