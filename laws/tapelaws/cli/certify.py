"""Certify any backend: is it correct, repeatable, ordered, bitwise? If not, where?"""

import argparse
import secrets
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from tapelaws.backends import BUILT_IN, FRAMEWORKS
from tapelaws.backends.opening import Address
from tapelaws.cli.arguments import above_zero, add_command, add_law_options
from tapelaws.cli.sessions import corpus_in, printable, reports_to_write, scratch_for_hypothesis
from tapelaws.formats.files import write_atomically
from tapelaws.model.refusals import InvalidArgument

if TYPE_CHECKING:
    from tapelaws.certify.catalogue import CertifiedLaw
    from tapelaws.certify.certificate import Certificate
    from tapelaws.certify.running import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "backend",
        nargs="?",
        metavar="NAME",
        help=f"module:attr, path.py:attr, an entry point, or one of {', '.join(FRAMEWORKS + BUILT_IN)}",
    )
    add_command(parser)
    add("--device", metavar="D", help="for the torch backends, such as cuda")
    add(
        "--require",
        default="correct",
        choices=("correct", "repeatable", "ordered", "bitwise"),
        metavar="LEVEL",
        help="correct (default), repeatable, ordered or bitwise; each needs those before it too",
    )
    add(
        "--scale",
        type=above_zero,
        default=1,
        metavar="X",
        help="run this many times the usual cases (default: 1)",
    )
    add(
        "--waivers",
        type=Path,
        metavar="F",
        help="known failures in TOML, each a [[waiver]] with a law, a reason, and a saved case as witness",
    )
    add_law_options(parser, "op.*")
    add("--html", type=Path, metavar="F", help="write a page that needs no other file")
    parser.epilog = (
        "For your own library, put `backend = tapelaws.backends.from_ops(name, ops, gradients)` in mine.py, "
        "and name it as mine:backend. help(from_ops) and docs/certifying.md say what those are. "
        "`tapelaws laws --certify` lists the laws."
    )


def execute(options: argparse.Namespace) -> int:
    from tapelaws.certify.catalogue import chosen
    from tapelaws.certify.certificate import Certificate
    from tapelaws.certify.failures import Reporter
    from tapelaws.certify.reports import documents, page, text
    from tapelaws.certify.running import Plan
    from tapelaws.certify.subject import Subject
    from tapelaws.certify.waivers import read_waivers
    from tapelaws.checking.workers import workers

    if options.device and not (options.backend or "").startswith("torch"):
        raise InvalidArgument("--device is for the torch backends")
    name = f"{options.backend}@{options.device}" if options.device else options.backend
    reports = reports_to_write(options, json=documents.as_json, junit=documents.as_junit, html=page.as_html)
    laws, output = chosen(*options.law), sys.stdout
    seed = secrets.randbelow(10**9) if options.seed is None else options.seed
    plan = Plan(
        seed, options.require, options.scale, corpus=corpus_in(options.corpus, [law.id for law in laws])
    )
    waivers = read_waivers(options.waivers) if options.waivers else []
    address = Address(name, options.command, options.timeout)
    # What a backend prints must not pass for our results.
    with (
        scratch_for_hypothesis(),
        redirect_stdout(sys.stderr),
        address.opened() as backend,
        workers(options.jobs, options.scheduler) as pool,
    ):
        certificate = Certificate(Reporter(Subject(backend), name, options.failures), plan, waivers)
        remote = {law.id: pool.submit(_on_a_worker, law.id, address, plan) for law in laws if pool.are_remote}
        _run(certificate, laws, remote, output)
    for line in text.closing_lines(certificate):
        print(printable(line, keep="\n"), flush=True)
    for path, render in reports:
        write_atomically(path, render(certificate))
    return 1 if certificate.objections() else 0


def _run(
    certificate: "Certificate",
    laws: "list[CertifiedLaw]",
    remote: Mapping[str, Callable[[], dict[str, Any]]],
    output: TextIO,
) -> None:
    from tqdm import tqdm

    from tapelaws.certify.probes import conventions
    from tapelaws.certify.reports import text
    from tapelaws.certify.running import Findings, structures_in, supported_scenes

    subject, plan = certificate.reporter.subject, certificate.plan
    print(
        printable(f"certifying {subject.hello.name} with --seed {plan.seed}"),
        text.heading(),
        sep="\n",
        file=output,
        flush=True,
    )
    scenes = [(law, scene) for law in laws for scene in supported_scenes(law, subject)]
    total = sum(structures_in(law, scene, subject, plan) for law, scene in scenes)
    with tqdm(total=total, unit="case", disable=None, leave=False, file=sys.stderr) as bar:
        for law in laws:
            bar.set_description(law.id)
            found = (
                certificate.take(Findings(law, **remote[law.id]()))
                if remote
                else certificate.add(law, bar.update)
            )
            bar.update(found.cases if remote else 0)
            if found.cases:
                bar.write(text.law_line(certificate, found), file=output)
                output.flush()
        if any(law.area == "tapes" for law in laws):
            bar.set_description("conventions")
            certificate.conventions = conventions(subject)


def _on_a_worker(name: str, address: Address, plan: "Plan") -> dict[str, Any]:
    """The findings without their law, which cannot travel."""
    from tapelaws.certify.catalogue import chosen
    from tapelaws.certify.running import run_law
    from tapelaws.certify.subject import Subject

    with address.opened() as backend:
        found = run_law(chosen(name)[0], Subject(backend), plan)
    return {key: value for key, value in vars(found).items() if key != "law"}
