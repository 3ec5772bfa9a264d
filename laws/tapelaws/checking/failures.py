"""Tells the reader of a failure where to look and how to see it again."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tapelaws.checking.diagnosis import are_comparable, diagnose, guess_from_numbers
from tapelaws.checking.notation import Notation, show_tensor
from tapelaws.checking.run_notation import run_statements
from tapelaws.checking.shrinking import Counterexample
from tapelaws.formats.case_json import encode_case
from tapelaws.formats.files import is_there, write_atomically
from tapelaws.laws import Law, Violation
from tapelaws.laws.expect import Difference
from tapelaws.laws.readings import Divergence
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.search_cases import SearchCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.model.tensors import Array, differing_cells, hex_words
from tapelaws.model.training_cases import TrainingCase

WIDTH = 100


def save_case(folder: Path, name: str, case: Case) -> Path:
    """Under this name, or a numbered one if that file holds another case."""
    content = (json.dumps(encode_case(case)) + "\n").encode()
    path, number = folder / f"{name}.json", 1
    while is_there(path) and path.is_file() and path.read_bytes() != content:
        number += 1
        path = folder / f"{name}.{number}.json"
    write_atomically(path, content)
    return path


def replay_lines(path: Path, law: str, backend: str, flag: str = "--backend") -> list[str]:
    name = str(path)
    command = shlex.join(["tapelaws", "run", f"./{name}" if name.startswith("-") else name, flag, backend])
    return [f"replay: {command}", f"add --judge {law} for the verdict in place of the result"]


def describe(law: Law, backend: str, found: Counterexample, shrunk: Counterexample) -> str:
    setting, statements = shown_case(found, shrunk)
    heading = f"{law.id} failed on {backend} ({setting})"
    return "\n  ".join([heading, *statements, *_complaint(shrunk.case, shrunk.error)])


def shown_case(
    found: Counterexample, shrunk: Counterexample, with_profile: bool = True
) -> tuple[str, list[str]]:
    """A few words on the shrunk case, and its lines."""
    unit, setting, statements = _written(shrunk.case, with_profile)
    before, after = found.size()[0], shrunk.size()[0]
    size = f"shrunk from {before} {unit} to {after}; " if before > after else ""
    return size + setting, _wrapped(statements)


def _written(case: Case, with_profile: bool) -> tuple[str, str, list[str]]:
    """What its size counts, its setting, and its statements."""
    match case:
        case TapeCase():
            setting = f"{case.dtype}, {case.profile}" if with_profile else case.dtype
            return "nodes", setting, Notation(case).statements()
        case ShardCase():
            return "batches", case.layout, _assignments(vars(case) | {"layout": None})
        case SearchCase():
            return "trials", "a scripted search", _assignments(vars(case))
        case TrainingCase():
            shown = vars(case.settings) | {"steps": case.steps, "reload_after": case.reload_after}
            return "steps", f"{len(case.tokens)} tokens", _assignments(shown)
    return "calls", case.dtype, run_statements(case)


def _assignments(settings: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items() if value is not None]


def _wrapped(statements: list[str]) -> list[str]:
    lines = statements[:1]
    for statement in statements[1:]:
        if len(lines[-1]) + len(statement) < WIDTH:
            lines[-1] += f";  {statement}"
        else:
            lines.append(statement)
    return lines


def _complaint(case: Case, error: Exception) -> Iterator[str]:
    if isinstance(error, Difference) and isinstance(case, TapeCase):
        place = Notation(case).place(error.read, error.node)
        yield from _first_difference(place, error.expected, error.got)
        guess = diagnose(case, error)
    elif isinstance(error, Divergence):
        yield from _first_difference(f"{error.what} after call {error.call}", error.expected, error.got)
        guess = guess_from_numbers(error.expected, error.got)
    else:
        yield str(error) if isinstance(error, Violation) else f"raised {type(error).__name__}: {error}"
        return
    if guess:
        yield f"looks like: {guess}"


def _first_difference(place: str, expected: Any, got: Any) -> Iterator[str]:
    if are_comparable(expected, got):
        cell = differing_cells(np.asarray(expected), np.asarray(got))[0]
        yield f"first difference: {place}, cell {cell}"
        yield f"  expected {word(np.asarray(expected), cell)}   got {word(np.asarray(got), cell)}"
    else:
        yield f"first difference: {place}"
        yield f"  expected {_whole(expected)}   got {_whole(got)}"


def _whole(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return f"{show_tensor(np.asarray(value))} ({value.dtype}, shape {list(value.shape)})"
    return "none" if value is None else str(value)


def word(tensor: Array, cell: int) -> str:
    number = np.asarray(tensor.flat[cell])
    return f"{show_tensor(number)} ({hex_words(number)})"
