"""What `hunt` and `tune` share: their options, their progress and their JSON."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tapelaws.cli.arguments import add_workers, folder, positive
from tapelaws.cli.sessions import printable, reports_to_write
from tapelaws.formats.files import write_atomically
from tapelaws.search import Outcome, run

FORMAT = 1


def natural(text: str) -> int:
    return 0 if text == "0" else positive(text)


def add_search_options(parser: argparse.ArgumentParser, trials: int) -> None:
    add = parser.add_argument
    add(
        "--out",
        required=True,
        type=folder,
        metavar="DIR",
        help="the search's folder; a search that is there is resumed",
    )
    add("--trials", type=positive, default=trials, metavar="N", help=f"how many in all (default: {trials})")
    add(
        "--seed",
        type=natural,
        default=0,
        metavar="N",
        help="with a trial's index, it fixes that trial (default: 0)",
    )
    add(
        "--max-errors",
        type=natural,
        default=5,
        metavar="N",
        help="give up after more trials than this have raised (default: 5)",
    )
    add("--json", type=Path, metavar="F", help="write a JSON report of every trial")
    add_workers(parser)


def searched(
    options: argparse.Namespace, searcher: Any, student: Any, trainset: list[Any], **settings: Any
) -> Outcome:
    reports = reports_to_write(options, json=None)
    with tqdm(total=options.trials, unit="trial", disable=None, leave=False, file=sys.stderr) as bar:
        limits = {"folder": options.out, "trials": options.trials, "max_errors": options.max_errors}
        outcome = run(
            searcher,
            student,
            trainset,
            None,
            **limits,
            on_trial=lambda _: bar.update(),
            seed=options.seed,
            **settings,
        )
    document = {
        "format": FORMAT,
        "kind": searcher.name,
        "options": {"seed": options.seed, **settings},
        "best_trial_idx": outcome.best and outcome.best.trial_idx,
        "trials": [asdict(trial) for trial in outcome.trials],
    }
    for path, _ in reports:
        write_atomically(path, json.dumps(document, indent=1).encode() + b"\n")
    for trial in (trial for trial in outcome.trials if trial.status == "error"):
        print(
            printable(f"trial {trial.trial_idx} raised {trial.error_class}: {trial.error}"), file=sys.stderr
        )
    return outcome
