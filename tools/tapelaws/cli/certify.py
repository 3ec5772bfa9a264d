"""Certify any backend: is it correct, repeatable, ordered, bitwise? If not, where?"""

import argparse
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from tapelaws.backends import BUILT_IN, FRAMEWORKS
from tapelaws.backends.opening import Address
from tapelaws.cli.arguments import Parser, add_amounts, add_command, add_isolation, add_law_options
from tapelaws.cli.sessions import (
    corpus_in,
    jobs_for,
    printable,
    reports_to_write,
    running_laws,
    warn,
    warn_of_unknown_names,
)
from tapelaws.formats.files import write_atomically
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import ALL_DTYPES

if TYPE_CHECKING:
    from tapelaws.certify.certificate import Certificate
    from tapelaws.certify.waiver_writing import WaiverFile
    from tapelaws.checking.outcomes import Outcome

# Any other backend may hold a device or a port that two processes cannot share.
_ON_A_CPU = ("torch", "torch-foreach", "torch-fused", "autograd")
_MOST_JOBS = 4
"""Each may take a gigabyte."""


def add_arguments(parser: Parser) -> None:
    known = ", ".join(FRAMEWORKS + BUILT_IN)
    parser.add("backend NAME", f"module:attr, path.py:attr, an entry point, or one of {known}", nargs="?")
    add_command(parser)
    add_isolation(parser)
    parser.add("--device D", "for the torch backends, such as cuda")
    levels = ("correct", "repeatable", "ordered", "bitwise")
    parser.add(
        "--require LEVEL", f"{', '.join(levels)}; each needs those before", None, "correct", choices=levels
    )
    add_amounts(parser, "large")
    parser.add(
        "--dtype DTYPE",
        "all the cases of this dtype, and no others "
        "(default: all of float32 and float64, and a sample of bfloat16 and float16)",
        default=[],
        choices=ALL_DTYPES,
    )
    parser.add("--waivers F", "known failures, in a TOML file such as --write-waivers makes", Path)
    parser.add("--write-waivers F", "add to F a waiver for each finding of this run", Path)
    add_law_options(parser, "op.*")
    parser.add("--html F", "write a page that needs no other file", Path)
    parser.epilog = (
        "For your own library, put `backend = tapelaws.backends.from_ops(name, ops, gradients)` in mine.py, "
        "and name it as mine:backend. help(from_ops) and docs/certifying.md say what those are. "
        "`tapelaws laws --certify` lists the laws."
    )


def execute(options: argparse.Namespace) -> int:
    from tapelaws.certify.reports import REPORTS, text
    from tapelaws.certify.waiver_writing import WaiverFile

    if options.device and not (options.backend or "").startswith("torch"):
        raise InvalidArgument("--device is for the torch backends")
    reports = reports_to_write(options, **REPORTS)
    waiver_files = {path.resolve() for path in (options.waivers, options.write_waivers) if path}
    if any(path.resolve() in waiver_files for path, _ in reports):
        raise InvalidArgument("a report and the waivers name the same file")
    new_waivers = options.write_waivers and WaiverFile(options.write_waivers)
    with running_laws() as output:
        certificate = _certify(options, output)
    for line in text.closing_lines(certificate):
        print(printable(line, keep="\n"), flush=True)
    for path, render in reports:
        write_atomically(path, render(certificate))
    if new_waivers:
        warn(f"tapelaws: waivers added to {options.write_waivers}: {_waive(certificate, new_waivers)}")
    return 1 if certificate.objections() else 0


def _waive(certificate: "Certificate", file: "WaiverFile") -> str:
    from tapelaws.checking.failures import describe
    from tapelaws.checking.workers import subject_at

    findings = [fault.finding for fault in certificate.faults if fault.finding.recurs]
    note = str(len(file.add(findings)))
    if findings:
        warn("tapelaws: running the laws that failed again, to see that the waivers cover them")
        with running_laws():
            more, is_settled = file.settle(certificate, subject := subject_at(certificate.address))
            name = subject.hello().name
        for finding in more:
            print(printable(f"\nalso waived: {describe(finding, name)}", keep="\n"), flush=True)
        note += f", and {len(more)} for what showed only with those in force" * bool(more)
        note += "; each round found more, so run again with --waivers too" * (not is_settled)
    if fleeting := len(certificate.faults) - len(findings):
        note += f"; findings that did not fail again, and so have no witness: {fleeting}"
    return note


def _certify(options: argparse.Namespace, output: TextIO) -> "Certificate":
    from tapelaws.certify.catalogue import chosen, law_of_certify
    from tapelaws.certify.certificate import Certificate, with_waivers
    from tapelaws.certify.reports import text
    from tapelaws.certify.waivers import read_waivers
    from tapelaws.checking.examining import Plan
    from tapelaws.checking.workers import subject_at, workers
    from tapelaws.cli.progress import LawsInProgress

    name = f"{options.backend}@{options.device}" if options.device else options.backend
    address = Address(
        name, options.command, options.timeout, options.in_process, tuple(options.load), tuple(options.dtype)
    )
    names = [law.id for law in chosen(*options.law)]
    seed = secrets.randbelow(10**9) if options.seed is None else options.seed
    waivers = read_waivers(options.waivers) if options.waivers else []
    corpus, finds_controls = corpus_in(options.corpus, names), bool(options.write_waivers)
    plan = Plan(
        seed, options.require, options.scale, options.size, corpus=corpus, finds_controls=finds_controls
    )
    plan, subject = with_waivers(plan, waivers), subject_at(address)
    warn_of_unknown_names(subject)
    certificate = Certificate(subject, address, options.failures, plan, waivers)

    def line_for(outcome: "Outcome") -> str | None:
        certificate.take(outcome)
        return text.law_line(certificate, outcome) if outcome.cases or outcome.beyond_limits else None

    most = min(len(names), _MOST_JOBS) if name in _ON_A_CPU else 1
    with workers(jobs_for(options, most), options.scheduler) as pool:
        laws = LawsInProgress(names, law_of_certify, address, plan, pool)
        opening = printable(f"certifying {subject.hello().name} with --seed {seed}")
        print(opening, text.heading(), sep="\n", file=output, flush=True)
        laws.report(line_for, output)
    certificate.probe()
    certificate.conclude()
    return certificate
