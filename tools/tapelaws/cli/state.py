"""Describe or convert optimizer state files."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from tapelaws.cli.arguments import Parser
from tapelaws.formats import fdlo, state_files, tlos
from tapelaws.formats.extras import what_fdlo_lacks
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.states import LeafState, RoutedState, ScalerState, State, leaves, title_of
from tapelaws.model.tensors import Slot


def add_arguments(parser: Parser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action", required=True)
    text = "describe a state file, with its extras if it has any"
    actions.add_parser("show", help=text, description=text).add("file FILE", "as save() wrote it", Path)
    text = "convert a file from before the FDLO header (flodl 0.5 and older)"
    migrate = actions.add_parser("migrate", help=text, description=text)
    migrate.add("source SRC", "the old file, gzipped or not", Path)
    migrate.add("target DST", "may be SRC; gzipped if it ends in .gz", Path)
    migrate.add("--kind", "what wrote SRC, which it does not say", _kind, required=True, choices=fdlo.KINDS)


def _kind(title: str) -> str:
    return title.lower().replace("gradscaler", "scaler")


def execute(options: argparse.Namespace) -> int:
    if options.action == "migrate":
        state = state_files.migrate(options.source, options.target, options.kind)
        print(f"wrote {title_of(state)} state as FDLO version {fdlo.VERSION}")
        return 0
    state = state_files.load(options.file)
    lacking = " and ".join(what_fdlo_lacks(state))
    first = next(leaves(state)) if isinstance(state, RoutedState) else state
    print(tlos.format_of(first) + (f", with {lacking} in its extras file" if lacking else ""))
    print("\n".join(_described(state, ())))
    return 0


def _described(state: State, names: tuple[str, ...]) -> Iterator[str]:
    match state:
        case ScalerState(scale, clean_steps):
            yield f"GradScaler: scale {scale!r}, {clean_steps} clean steps since it changed"
        case RoutedState(step_count, children):
            yield f"MultiOptimizer: {len(children)} optimizers, {step_count} steps"
            for child in children:
                yield from ("  " + line for line in _described(child.state, tuple(child.names)))
        case LeafState():
            yield from _described_leaf(state, names)


def _described_leaf(state: LeafState, names: tuple[str, ...]) -> Iterator[str]:
    settings = "".join(f", {name} {value!r}" for name, value in state.settings.items())
    yield f"{title_of(state)}: {len(state.kept)} parameters, lr {state.lr!r}{settings}"
    for index, group in enumerate(state.groups):
        size = group.end - group.start
        yield f"  group {index}: lr {group.lr!r}, {size} parameters from number {group.start}"
    for index, progress in enumerate(state.schedules or ()):
        if progress:
            yield f"  schedule of group {index}: at step {progress.position}, scaled by {progress.factor!r}"
    for index, kept in enumerate(state.kept):
        name = f" {names[index]!r}" if index < len(names) else ""
        parts = [f"{kept.steps} steps"] * (OPTIMIZERS[state.rule].counts_steps is True or kept.steps > 0)
        parts += [
            f"{buffer} {_described_buffer(held)}"
            for buffer, held in zip(state.buffer_names(), kept.buffers, strict=True)
        ]
        yield f"  parameter {index}{name}: {', '.join(parts)}"


def _described_buffer(held: Slot) -> str:
    return "absent" if held is None else f"{held.dtype.name} {list(held.shape)}"
