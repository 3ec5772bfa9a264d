"""Check the laws, bit for bit, on one of our backends."""

import argparse
import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tapelaws.backends import load
from tapelaws.cli.arguments import add_backend, add_law_options, positive
from tapelaws.cli.sessions import corpus_in, reports_to_write, scratch_for_hypothesis
from tapelaws.formats.files import write_atomically
from tapelaws.model.backend import Case, CompleteBackend
from tapelaws.model.refusals import FileError, InvalidArgument

if TYPE_CHECKING:
    from tapelaws.checking.reports import Report
    from tapelaws.checking.runner import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser)
    add = parser.add_argument
    add("--examples", type=positive, metavar="N", help="cases for each law (default: the law's own number)")
    add_law_options(parser, "vjp.*")


def execute(options: argparse.Namespace) -> int:
    from tapelaws.checking.reports import as_json, as_junit

    outputs = reports_to_write(options, json=as_json, junit=as_junit)
    with scratch_for_hypothesis():
        report = _check(options)
    for text in report.failures.values():
        print(f"\n{text}")
    print(f"\n{_summary(report)}", flush=True)
    for path, render in outputs:
        write_atomically(path, render(report))
    return 1 if report.failures else 0


def _check(options: argparse.Namespace) -> "Report":
    from tqdm import tqdm

    from tapelaws.checking.reports import Report
    from tapelaws.checking.runner import Outcome, check_law
    from tapelaws.checking.workers import workers
    from tapelaws.laws import select

    laws, backend = select(*options.law), load(options.backend)
    if not isinstance(backend, CompleteBackend):
        raise InvalidArgument(f"check is for our own backends; use `tapelaws certify {options.backend}`")
    report = Report(
        options.backend, secrets.randbelow(10**9) if options.seed is None else options.seed, [], {}
    )
    corpus = corpus_in(options.corpus, [law.id for law in laws])
    print(f"checking {_count(len(laws), 'law')} on {report.backend} with --seed {report.seed}", flush=True)
    column = max(len(law.id) for law in laws)
    total = sum(options.examples or law.examples for law in laws)
    with (
        workers(options.jobs, options.scheduler) as pool,
        tqdm(total=total, unit="case", disable=None, leave=False, file=sys.stderr) as bar,
    ):
        remote = [
            pool.submit(_on_a_worker, law.id, options.backend, report.seed, options.examples, corpus[law.id])
            for law in laws
        ]
        for law, result in zip(laws, remote, strict=True):
            bar.set_description(law.id)
            done = bar.n + (options.examples or law.examples)
            if pool.are_remote:
                outcome = Outcome(law, *result())
            else:
                outcome = check_law(
                    law,
                    backend,
                    seed=report.seed,
                    examples=options.examples,
                    first=corpus[law.id],
                    on_case=bar.update,
                )
            bar.update(done - bar.n)
            report.outcomes.append(outcome)
            if text := _failure_text(outcome, report.backend, options.failures):
                report.failures[law.id] = text
            bar.write(
                f"{'FAILED' if text else 'ok':6}  {law.id:{column}}  {_count(outcome.cases, 'case'):>11}"
            )
            sys.stdout.flush()
    return report


def _on_a_worker(
    name: str, backend: str, seed: int, examples: int | None, first: list[Case]
) -> tuple[Any, ...]:
    """The outcome without its law, which cannot travel."""
    from tapelaws.checking.runner import check_law
    from tapelaws.laws import select

    outcome = check_law(select(name)[0], load(backend), seed=seed, examples=examples, first=first)
    return outcome.cases, outcome.seconds, outcome.found, outcome.shrunk


def _failure_text(outcome: "Outcome", backend: str, folder: Path) -> str | None:
    from tapelaws.checking.failures import describe, replay_lines, save_case

    if not (outcome.found and outcome.shrunk):
        return None
    try:
        file = save_case(folder, outcome.law.id, outcome.shrunk.case)
        ending = "\n  ".join(replay_lines(file, outcome.law.id, backend))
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
