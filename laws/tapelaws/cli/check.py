"""Check the laws, bit for bit, on one of our backends."""

import argparse
import os
import secrets
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from tapelaws.backends import load
from tapelaws.cli.arguments import add_backend, positive
from tapelaws.formats.files import require_writable, write_atomically
from tapelaws.model.refusals import FileError, InvalidArgument

if TYPE_CHECKING:
    from tapelaws.checking.reports import Report
    from tapelaws.checking.runner import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser)
    add = parser.add_argument
    add("--law", action="append", default=[], metavar="GLOB", help="only laws like 'vjp.*'; may be repeated")
    add("--examples", type=positive, metavar="N", help="cases for each law (default: the law's own number)")
    add("--seed", type=int, metavar="N", help="repeat the run that printed this seed (default: a new one)")
    add("--json", type=Path, metavar="F", help="write a JSON report")
    add("--junit", type=Path, metavar="F", help="write a JUnit XML report")
    add(
        "--failures",
        type=Path,
        default=Path("failures"),
        metavar="DIR",
        help="where failing cases are saved (default: failures)",
    )


def execute(options: argparse.Namespace) -> int:
    from hypothesis.configuration import set_hypothesis_home_dir

    from tapelaws.checking.reports import as_json, as_junit

    outputs = [
        (path, render) for path, render in ((options.json, as_json), (options.junit, as_junit)) if path
    ]
    if len({os.path.realpath(path) for path, _ in outputs}) < len(outputs):
        raise InvalidArgument("--json and --junit name the same file")
    for path, _ in outputs:
        require_writable(path)
    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)  # Or it leaves a folder wherever the command is run.
        try:
            report = _check(options)
        finally:
            set_hypothesis_home_dir(None)
    for text in report.failures.values():
        print(f"\n{text}")
    print(f"\n{_summary(report)}", flush=True)
    for path, render in outputs:
        write_atomically(path, render(report))
    return 1 if report.failures else 0


def _check(options: argparse.Namespace) -> "Report":
    from tqdm import tqdm

    from tapelaws.checking.reports import Report
    from tapelaws.checking.runner import check_law
    from tapelaws.laws import select

    laws, backend = select(*options.law), load(options.backend)
    report = Report(
        options.backend, secrets.randbelow(10**9) if options.seed is None else options.seed, [], {}
    )
    print(f"checking {_count(len(laws), 'law')} on {report.backend} with --seed {report.seed}", flush=True)
    column = max(len(law.id) for law in laws)
    total = sum(options.examples or law.examples for law in laws)
    with tqdm(total=total, unit="case", disable=None, leave=False, file=sys.stderr) as bar:
        for law in laws:
            bar.set_description(law.id)
            outcome = check_law(law, backend, seed=report.seed, examples=options.examples, on_case=bar.update)
            bar.update((options.examples or law.examples) - outcome.cases)
            report.outcomes.append(outcome)
            if text := _failure_text(outcome, report.backend, options.failures):
                report.failures[law.id] = text
            bar.write(
                f"{'FAILED' if text else 'ok':6}  {law.id:{column}}  {_count(outcome.cases, 'case'):>11}"
            )
            sys.stdout.flush()
    return report


def _failure_text(outcome: "Outcome", backend: str, folder: Path) -> str | None:
    from tapelaws.checking.failures import describe, replay_command, save_case

    if not (outcome.found and outcome.shrunk):
        return None
    try:
        ending = f"replay: {replay_command(save_case(folder, outcome.law, outcome.shrunk.case), backend)}"
    except FileError as error:
        ending = f"the case is not saved ({error}); choose another folder with --failures"
    return f"{describe(outcome.law, backend, outcome.found, outcome.shrunk)}\n  {ending}"


def _summary(report: "Report") -> str:
    laws, failed = len(report.outcomes), len(report.failures)
    cases, seconds = sum(o.cases for o in report.outcomes), sum(o.seconds for o in report.outcomes)
    verdict = f"{failed} of {_count(laws, 'law')} failed" if failed else f"{_count(laws, 'law')} held"
    return f"{verdict} on {report.backend}: {_count(cases, 'case')} in {seconds:.1f} s, --seed {report.seed}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
