"""Search for the case on which a backend errs most, and keep what fails. It can be stopped and resumed."""

import argparse
from typing import TYPE_CHECKING

from tapelaws.cli.arguments import Parser, add_backend, add_command, add_isolation, address_in, positive
from tapelaws.cli.searches import add_search_options, searched
from tapelaws.cli.sessions import printable, running_laws, warn_of_unknown_names
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import ALL_DTYPES
from tapelaws.search import Outcome

if TYPE_CHECKING:
    from tapelaws.searchers.findings import Findings


def add_arguments(parser: Parser) -> None:
    add_backend(parser, any_kind=True)
    add_command(parser)
    add_isolation(parser)
    add_search_options(parser, trials=100)
    which = "the laws of check, or those of certify (default: bitwise on our backends, else correct)"
    parser.add("--level", which, choices=("bitwise", "correct"))
    parser.add("--law GLOB", "only these laws", default=[])
    parser.add(
        "--dtype DTYPE",
        "at the level correct, only this dtype (default: float32 and float64)",
        default=[],
        choices=ALL_DTYPES,
    )
    parser.add("--cases N", "cases in a trial", positive, 200)
    parser.add("--unsteered", "vary the tapes blindly, and not towards large errors")


def execute(options: argparse.Namespace) -> int:
    from tapelaws.checking.workers import subject_at, workers
    from tapelaws.searchers.findings import Findings
    from tapelaws.searchers.hunt import Hunt, choice_of_laws

    address, findings = address_in(options), Findings(options.out)
    with running_laws():
        warn_of_unknown_names(subject := subject_at(address))
        level = options.level or ("bitwise" if address.is_ours else "correct")
        if level == "bitwise" and not address.is_ours:
            raise InvalidArgument("only our own backends can be hunted bit for bit; use --level correct")
        if level == "bitwise" and options.dtype:
            raise InvalidArgument("--dtype is for --level correct")
        choice = choice_of_laws(subject, level, options.law, options.out)
        if not choice["laws"]:
            raise InvalidArgument("the backend supports none of these laws")
        settings = {"backend": address.name, "command": address.command, "level": level}
        settings |= {"cases": options.cases, "steered": not options.unsteered}
        settings |= {"dtypes": sorted({*options.dtype})} if options.dtype else {}
        with workers(options.jobs, options.scheduler) as pool:
            hunt = Hunt(options.trials, pool, address, choice)
            outcome = searched(options, hunt, {}, choice["laws"], findings.take, **settings)

    for cause, found in findings.by_cause.items():
        text = f"{cause}: in {found.trials} of the trials\n{found.failure}\n  kept as {found.path}\n"
        print(printable(text, keep="\n"))
    print(f"{len(outcome.trials)} trials, {findings.counted()}: {_verdict(findings, outcome)}")
    return 1 if findings.by_cause or not findings.counts["judged"] else 0


def _verdict(findings: "Findings", outcome: Outcome) -> str:
    if findings.by_cause:
        return f"causes found: {len(findings.by_cause)}"
    if not findings.counts["judged"]:
        return "no case was judged"
    if (best := outcome.best) and best.score:
        return (
            f"nothing found; the largest error used {best.score:.2f} of its bound, in trial {best.trial_idx}"
        )
    return "nothing found"
