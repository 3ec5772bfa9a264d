"""Time the engine beside the installed PyTorch, JAX and NumPy, or time any backend's sweep."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tapelaws.backends.opening import Address
from tapelaws.backends.pipe import TIMEOUT_SECONDS
from tapelaws.cli.arguments import Parser, add_command, add_timeout, positive
from tapelaws.cli.sessions import printable, reports_to_write
from tapelaws.formats.files import is_there, write_atomically
from tapelaws.model.refusals import InvalidArgument, Unavailable, Unsupported, located

if TYPE_CHECKING:
    from tapelaws.bench.lineup import Lineup
    from tapelaws.bench.report import Report
    from tapelaws.bench.workloads import Workload


def add_arguments(parser: Parser) -> None:
    others = "or anything else that certify takes, such as module:attr, which is timed on whole cases"
    parser.add("--backend B", f"the engine on cpu (default), cuda or cuda-emulated; {others}")
    add_command(parser)
    add_timeout(parser, f"{TIMEOUT_SECONDS}; it applies only to CMD")
    parser.add("--workload GLOB", "only those like 'matmul.*'", default=[])
    parser.add("--list", "list the workloads, and time nothing")
    on_cases = "beside a backend that is timed on cases, any backend (default: cpu and torch)"
    parser.add("--peer P", f"torch, torch-compile, jax, numpy (default: all) or none; {on_cases}", default=[])
    parser.add("--threads N", "for the backend and for every peer", positive, 1)
    parser.add("--rounds N", "turns that each of them takes", positive, 9)
    usual = "normal on cpu, large on cuda, tiny on cuda-emulated, else small"
    parser.add("--size", f"of the workloads (default: {usual})", choices=("tiny", "small", "normal", "large"))
    parser.add("--json F", "write a JSON report", Path)
    parser.add("--plot F", "draw the ratios, as .png, .svg or .pdf", Path)
    parser.add("--compare F", "flag regressions since the run that wrote this JSON report", Path)
    parser.epilog = "Exit status: 0 done; 1 a regression, or the backend failed or was wrong; 2 bad input."


def execute(options: argparse.Namespace) -> int:
    if not hasattr(os, "fork"):
        raise Unavailable("bench needs Linux or macOS, since it forks and stops the processes that it times")
    from tapelaws.bench import catalogue, plot, regressions, table
    from tapelaws.bench.lineup import lineup
    from tapelaws.bench.report_json import as_json, read_report

    if options.backend is not None and options.command is not None:
        raise InvalidArgument("give either --backend or --command, and not both")
    name = "cpu" if options.backend is None and options.command is None else options.backend
    address = Address(name, options.command, options.timeout)
    entrants = lineup(address, options.peer, options.size, options.threads)
    workloads = catalogue.chosen(entrants.conditions.size, options.workload)
    if options.list:
        print(*table.aligned([[workload.name, workload.about] for workload in workloads]), sep="\n")
        return 0
    image_format = options.plot.suffix[1:].lower() if options.plot else "png"
    if image_format not in plot.FORMATS:
        raise InvalidArgument(f"--plot must end in .png, .svg or .pdf, and {options.plot} does not")
    outputs: list[tuple[Path, Callable[[Report], bytes]]] = reports_to_write(
        options, json=as_json, plot=partial(plot.as_plot, image_format=image_format)
    )
    if old := options.compare and read_report(options.compare):
        if any(is_there(path) and path.samefile(options.compare) for path, _ in outputs):
            raise InvalidArgument(f"{options.compare} is given to --compare, and would be overwritten")
        with located(f"cannot compare with {options.compare}"):
            regressions.require_comparable(old, entrants.conditions, workloads)

    report = _measured(entrants, workloads, options.rounds)
    text, failed = table.as_text(report), any(row.broken for row in report.rows)
    if old:
        comparison = regressions.compare(old, report)
        text += "\n\n" + "\n".join(comparison.lines(str(options.compare)))
        failed |= bool(comparison.regressions)
    try:
        print(printable(text, keep="\n"))
    finally:  # A closed pipe must not lose the files, nor a full disk the table.
        for path, render in outputs:
            write_atomically(path, render(report))
    return int(failed)


def _measured(entrants: "Lineup", workloads: "list[Workload]", rounds: int) -> "Report":
    from tapelaws.bench.measuring import Bench

    with ExitStack() as workers:
        bench = Bench(entrants, workers)
        for number, workload in enumerate(workloads, 1):
            print(f"[{number}/{len(workloads)}] {workload.name}", file=sys.stderr, flush=True)
            bench.report.rows.append(bench.measure(workload, rounds))
    if all(row.backend.status == "left_out" for row in bench.report.rows):
        first = bench.report.rows[0]
        raise Unsupported(
            f"{entrants.backend.name} can run none of the workloads ({first.name}: {first.backend.why})"
        )
    return bench.report
