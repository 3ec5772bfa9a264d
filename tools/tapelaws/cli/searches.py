"""What `hunt` and `tune` share: their options, their progress and their JSON."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tapelaws.cli.arguments import Parser, add_workers, folder, positive
from tapelaws.cli.sessions import printable, reports_to_write, warn
from tapelaws.formats.files import write_atomically
from tapelaws.model.refusals import InvalidArgument
from tapelaws.search import Outcome, ResumeMismatch, TrialResult, store
from tapelaws.search.runner import Runner

FORMAT = 1
# What the protocol's words stand for in each command.
PARTS = {
    ("hunt", "trainset"): "the laws: see --law",
    ("tune", "trainset"): "the shards",
    ("tune", "student"): "the model: see --settings",
}


def natural(text: str) -> int:
    return 0 if text == "0" else positive(text)


def add_search_options(parser: Parser, trials: int) -> None:
    parser.add("--out DIR", "the search's folder; a search that is there is resumed", folder, required=True)
    parser.add("--trials N", "how many in all", positive, trials)
    parser.add("--seed N", "with a trial's index, it fixes that trial", natural, 0)
    parser.add("--max-errors N", "give up after more trials than this have raised", natural, 5)
    parser.add("--json F", "write a JSON report of every trial", Path)
    add_workers(parser)


def searched(
    options: argparse.Namespace,
    searcher: Any,
    student: Any,
    trainset: list[Any],
    news_of: Callable[[TrialResult], str | None] = lambda _: None,
    **settings: Any,
) -> Outcome:
    reports = reports_to_write(options, json=None)
    if options.json and options.json.resolve() == (options.out / store.FILE).resolve():
        raise InvalidArgument(f"--json would overwrite the search itself, {options.json}")
    settings = {"seed": options.seed, **settings}
    with tqdm(total=options.trials, unit="trial", disable=None, leave=False, file=sys.stderr) as bar:

        def tell(news: str) -> None:
            bar.write(printable(news), file=sys.stderr)

        def on_trial(trial: TrialResult) -> None:
            bar.update()
            if news := news_of(trial):
                tell(news)

        runner = Runner(searcher, student, trainset, None, settings, searcher.versions(), tell)
        try:
            outcome = runner.run(options.out, options.trials, options.max_errors, on_trial)
        except ResumeMismatch as error:
            meaning = PARTS.get((searcher.name, str(error).split()[-1]))
            raise ResumeMismatch(f"{error} ({meaning})" if meaning else str(error)) from None
    if not searcher.has_stepped:
        warn(f"{options.out} already holds these trials, so none was run")
    document = {
        "format": FORMAT,
        "kind": searcher.name,
        "options": settings,
        "best_trial_idx": outcome.best and outcome.best.trial_idx,
        "trials": [asdict(trial) for trial in outcome.trials],
    }
    for path, _ in reports:
        write_atomically(path, json.dumps(document, indent=1).encode() + b"\n")
    for trial in (trial for trial in outcome.trials if trial.status == "error"):
        warn(f"trial {trial.trial_idx} raised {trial.error_class}: {trial.error}")
    return outcome
