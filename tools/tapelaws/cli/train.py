"""Train a small GPT from token shards. Every backend ends with the same digest."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import cast

from tapelaws.backends import load
from tapelaws.cli.arguments import Parser, add_backend, add_shards, folder, positive
from tapelaws.drivers.training import Trainable
from tapelaws.formats.training_json import read_settings
from tapelaws.model.refusals import InvalidArgument, Unsupported
from tapelaws.model.training_cases import Settings


def add_arguments(parser: Parser) -> None:
    add_shards(parser, "a shard, or a folder of them")
    parser.add("--out DIR", "the run's folder; a run that is there is resumed", folder, required=True)
    parser.add("--steps N", "stop after this many in all (default: --schedule-steps)", positive)
    add_backend(parser)
    parser.add("--checkpoint-every N", "steps between checkpoints", positive, 100)
    parser.add("--settings F", "a file of settings, as `tapelaws tune` writes; flags override it", Path)
    group = parser.add_argument_group("settings", "These fix the digest, so a resumed run must repeat them.")
    for one in fields(Settings):
        default = "from the shards" if one.name == "vocab_size" else one.default
        group.add_argument(
            f"--{one.name.replace('_', '-')}",
            type=cast("type", one.type),
            choices=one.metadata["choices"],
            metavar={"int": "N", "float": "X"}.get(cast("type", one.type).__name__),
            help=f"{one.metadata['meaning']} (default: {default})",
        )


def trainable(name: str) -> Trainable:
    backend = load(name)
    if not isinstance(backend, Trainable):
        raise Unsupported(f"the backend {name} cannot train")
    return backend


def execute(options: argparse.Namespace) -> int:
    if options.layout and not options.shards:
        raise InvalidArgument("--layout describes SHARDS, and none are given")
    given = {one.name: value for one in fields(Settings) if (value := getattr(options, one.name)) is not None}
    given = (read_settings(options.settings) if options.settings else {}) | given
    half_of_the_schedule = given.get("schedule_steps", Settings.schedule_steps) // 2
    given.setdefault("warmup_steps", min(Settings.warmup_steps, half_of_the_schedule))
    Settings(**given)  # Refuses a bad setting before the shards are read through.
    backend = trainable(options.backend)
    from tapelaws.training.data import built_in_text, surveyed
    from tapelaws.training.loop import train
    from tapelaws.training.outputs import OUTPUTS

    data = surveyed(options.shards, options.layout) if options.shards else built_in_text()
    settings = Settings(**{"vocab_size": data.vocab_size, **given})
    steps = options.steps or settings.schedule_steps
    digest = train(backend, settings, data, options.out, steps, options.checkpoint_every)
    print(f"step {steps}: wrote {', '.join(OUTPUTS)} and a checkpoint in {options.out}")
    print(f"digest {digest}")
    return 0
