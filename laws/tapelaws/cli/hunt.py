"""Search for the case on which a backend errs most, and keep what fails. It can be stopped and resumed."""

import argparse

from tapelaws.backends.opening import Address
from tapelaws.cli.arguments import add_backend, add_command, positive
from tapelaws.cli.searches import add_search_options, searched
from tapelaws.cli.sessions import printable, scratch_for_hypothesis
from tapelaws.model.backend import CompleteBackend
from tapelaws.model.refusals import InvalidArgument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser, any_kind=True)
    add_command(parser)
    add_search_options(parser, trials=100)
    add = parser.add_argument
    add(
        "--level",
        choices=("bitwise", "correct"),
        help="the laws of check, or those of certify (default: bitwise on our backends, else correct)",
    )
    add("--law", action="append", default=[], metavar="GLOB", help="only these laws; may be repeated")
    add("--cases", type=positive, default=200, metavar="N", help="cases in a trial (default: 200)")
    add("--unsteered", action="store_true", help="vary the tapes blindly, and not towards large errors")


def execute(options: argparse.Namespace) -> int:
    from tapelaws.checking.workers import workers
    from tapelaws.search.runner import was_begun_with
    from tapelaws.searchers.findings import Findings
    from tapelaws.searchers.hunt import Hunt, as_in_earlier_releases, laws_for

    name = None if options.command and options.backend == "cpu" else options.backend
    with Address(name, options.command, options.timeout).opened() as backend:
        is_ours = isinstance(backend, CompleteBackend)
        if (level := options.level or ("bitwise" if is_ours else "correct")) == "bitwise" and not is_ours:
            raise InvalidArgument("only our own backends can be hunted bit for bit; use --level correct")
        if not (laws := laws_for(backend, level, options.law)):
            raise InvalidArgument("the backend supports none of these laws")
    laws = next((then for then in as_in_earlier_releases(laws) if was_begun_with(options.out, then)), laws)
    settings = {
        "backend": name,
        "command": options.command,
        "level": level,
        "cases": options.cases,
        "steered": not options.unsteered,
    }
    findings = Findings(options.out)
    with scratch_for_hypothesis(), workers(options.jobs, options.scheduler) as pool:
        hunt = Hunt(options.trials, pool)
        hunt.timeout = options.timeout
        outcome = searched(options, hunt, {}, laws, findings.take, **settings)

    for cause, found in findings.by_cause.items():
        text = f"{cause}: in {found.trials} of the trials\n{found.failure}\n  kept as {found.path}\n"
        print(printable(text, keep="\n"))
    verdict = f"causes found: {len(findings.by_cause)}" if findings.by_cause else "nothing found"
    if not findings.by_cause and (best := outcome.best) and best.score:
        verdict += f"; the largest error used {best.score:.2f} of its bound, in trial {best.trial_idx}"
    print(f"{len(outcome.trials)} trials, {findings.cases} cases: {verdict}")
    return 1 if findings.by_cause else 0
