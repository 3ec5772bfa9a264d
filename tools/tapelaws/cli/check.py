"""Check the laws, bit for bit, on one of our backends."""

import argparse
import secrets
import time
from typing import TYPE_CHECKING, TextIO

from tapelaws.backends.isolated import LONG_TIMEOUT_SECONDS
from tapelaws.checking.notation import counted
from tapelaws.cli.arguments import Parser, add_backend, add_isolation, add_law_options, address_in, positive
from tapelaws.cli.sessions import corpus_in, jobs_for, printable, reports_to_write, running_laws
from tapelaws.formats.files import write_atomically
from tapelaws.model.refusals import InvalidArgument

if TYPE_CHECKING:
    from tapelaws.checking.outcomes import Outcome
    from tapelaws.checking.reports import Report


def add_arguments(parser: Parser) -> None:
    add_backend(parser)
    parser.add("--examples N", "cases for each law (default: the law's own number)", positive)
    add_law_options(parser, "vjp.*")
    add_isolation(parser, default_timeout=str(LONG_TIMEOUT_SECONDS))


def execute(options: argparse.Namespace) -> int:
    from tapelaws.checking.reports import as_json, as_junit

    outputs, started = reports_to_write(options, json=as_json, junit=as_junit), time.perf_counter()
    with running_laws() as output:
        report = _check(options, output)
    for text in report.failures.values():
        print(printable(f"\n{text}", keep="\n"))
    print(f"\n{_summary(report, time.perf_counter() - started)}", flush=True)
    for path, render in outputs:
        write_atomically(path, render(report))
    return 1 if report.failures else 0


def _check(options: argparse.Namespace, output: TextIO) -> "Report":
    from tapelaws.checking.examining import Plan
    from tapelaws.checking.failures import describe, saved
    from tapelaws.checking.graded import HOLDS, law_of_check
    from tapelaws.checking.reports import Report
    from tapelaws.checking.workers import subject_at, workers
    from tapelaws.cli.progress import LawsInProgress
    from tapelaws.laws import select

    names, address = [law.id for law in select(*options.law)], address_in(options)
    if not address.is_ours:
        subject_at(address)  # A misspelt name has a better error.
        raise InvalidArgument(f"check is for our own backends; use `tapelaws certify {options.backend}`")
    seed = secrets.randbelow(10**9) if options.seed is None else options.seed
    plan = Plan(seed, examples=options.examples, most_findings=1, corpus=corpus_in(options.corpus, names))
    report, column = Report(options.backend, seed, [], {}), max(map(len, names))

    def line_for(outcome: "Outcome") -> str:
        report.outcomes.append(outcome)
        for finding in outcome.findings:
            replay = saved(finding, options.failures, address)
            report.failures[outcome.law] = describe(finding, report.backend, *replay)
        if not outcome.findings and (why := outcome.shortfall(HOLDS)):
            report.failures[outcome.law] = f"{outcome.law} was not checked: {why}"
        status = "FAILED" if outcome.law in report.failures else "ok"
        return f"{status:6}  {outcome.law:{column}}  {counted(outcome.cases, 'case'):>11}"

    most = 1 if options.backend == "cuda" else len(names)
    with workers(jobs_for(options, most), options.scheduler) as pool:
        laws = LawsInProgress(names, law_of_check, address, plan, pool)
        subject_at(address)
        opening = f"checking {counted(len(names), 'law')} on {report.backend} with --seed {seed}"
        print(opening, file=output, flush=True)
        laws.report(line_for, output)
    return report


def _summary(report: "Report", seconds: float) -> str:
    laws, failed = len(report.outcomes), len(report.failures)
    cases = sum(one.cases for one in report.outcomes)
    verdict = f"{failed} of {counted(laws, 'law')} failed" if failed else f"{counted(laws, 'law')} held"
    return f"{verdict} on {report.backend}: {counted(cases, 'case')} in {seconds:.1f} s, --seed {report.seed}"
