"""Search the optimizer, learning rate and schedule for `tapelaws train`, by validation loss. It can be
stopped and resumed."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

import oslex

from tapelaws.cli.arguments import Parser, add_backend, add_shards, positive
from tapelaws.cli.searches import add_search_options, searched
from tapelaws.cli.train import trainable
from tapelaws.formats.files import write_atomically
from tapelaws.formats.training_json import read_settings, settings_file
from tapelaws.model.optimizers import BUILT_IN
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.training_cases import Settings


def add_arguments(parser: Parser) -> None:
    add_shards(parser, "the last is held out, or a lone one's last tenth")
    add_search_options(parser, trials=24)
    add_backend(parser)
    parser.add("--steps N", "training steps in a trial", positive, 200)
    meaning = "one to choose among, or all (default: those from sgd to nadam, and that of the settings)"
    parser.add("--optimizer NAME", meaning, default=[], choices=(*BUILT_IN, "all"))
    parser.add("--settings F", "a file with the model's other settings, as train takes it", Path)


def execute(options: argparse.Namespace) -> int:
    from tapelaws.checking.workers import workers
    from tapelaws.drivers.training import require_memory_to_train
    from tapelaws.searchers.tune import USUAL_OPTIMIZERS, Tune, optuna, plot, split
    from tapelaws.training.data import built_in_text, surveyed

    optuna()
    backend = trainable(options.backend)
    data = surveyed(options.shards, options.layout) if options.shards else built_in_text()
    given = read_settings(options.settings) if options.settings else {}
    given |= {"schedule_steps": options.steps, "warmup_steps": 0}
    start = Settings(**{"vocab_size": data.vocab_size, **given})
    require_memory_to_train(backend, start)
    batches = split(data, start)
    wanted = options.optimizer or [*USUAL_OPTIMIZERS, start.optimizer]
    among = tuple(name for name in BUILT_IN if name in wanted or "all" in wanted)
    # A search among the usual ones is stored without this setting, as earlier releases stored it.
    settings: dict[str, Any] = {"steps": options.steps} | (
        {} if among == USUAL_OPTIMIZERS else {"optimizers": among}
    )
    with workers(options.jobs, options.scheduler, threads="1") as pool:
        tune = Tune(options.trials, pool, batches, options.backend)
        outcome = searched(options, tune, asdict(start), [data.fingerprint], **settings)
    write_atomically(options.out / "trials.png", plot(outcome.trials))
    if outcome.best is None:
        raise InvalidArgument("every trial has diverged; try more with --trials")
    best, path = outcome.best.candidate_program, options.out / "best.json"
    write_atomically(path, settings_file(best))
    number, loss = outcome.best.trial_idx, outcome.best.score
    print(f"best of {len(outcome.trials)} trials: number {number}, with a validation loss of {loss:.4f}")
    print("  {optimizer} at {lr}, {warmup_steps} steps of warm-up, then {schedule}".format(**best))
    command = ["tapelaws", "train", *[str(options.shards)] * bool(options.shards)]
    command += ["--layout", options.layout] * bool(options.layout)
    print(oslex.join([*command, "--settings", str(path), "--out", str(options.out / "run")]))
    return 0
