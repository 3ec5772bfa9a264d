"""Tells the reader of a failure where to look and how to see it again."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tapelaws.checking.diagnosis import diagnose
from tapelaws.checking.notation import Notation, show_tensor
from tapelaws.checking.shrinking import Counterexample
from tapelaws.formats.case_json import encode_case
from tapelaws.formats.files import write_atomically
from tapelaws.laws import Law, Violation
from tapelaws.laws.expect import Difference
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Array, Slot, differing_cells, hex_words

WIDTH = 100


def save_case(folder: Path, law: Law, case: TapeCase) -> Path:
    """Under the law's name, or a numbered one if that file holds another case."""
    content = (json.dumps(encode_case(case)) + "\n").encode()
    path, number = folder / f"{law.id}.json", 1
    while path.is_file() and path.read_bytes() != content:
        number += 1
        path = folder / f"{law.id}.{number}.json"
    write_atomically(path, content)
    return path


def replay_command(path: Path, backend: str) -> str:
    name = str(path)
    return shlex.join(
        ["tapelaws", "run", f"./{name}" if name.startswith("-") else name, "--backend", backend]
    )


def describe(law: Law, backend: str, found: Counterexample, shrunk: Counterexample) -> str:
    case, before = shrunk.case, len(found.case.nodes)
    size = f"shrunk from {before} nodes to {len(case.nodes)}; " if before > len(case.nodes) else ""
    notation = Notation(case)
    lines = [*_wrapped(notation.statements()), *_complaint(notation, shrunk.error)]
    return "\n  ".join([f"{law.id} failed on {backend} ({size}{case.dtype}, {case.profile})", *lines])


def _wrapped(statements: list[str]) -> list[str]:
    lines = statements[:1]
    for statement in statements[1:]:
        if len(lines[-1]) + len(statement) < WIDTH:
            lines[-1] += f";  {statement}"
        else:
            lines.append(statement)
    return lines


def _complaint(notation: Notation, error: Exception) -> Iterator[str]:
    if not isinstance(error, Difference):
        yield str(error) if isinstance(error, Violation) else f"raised {type(error).__name__}: {error}"
        return
    expected, got = error.expected, error.got
    place = f"first difference: {error.read} of {notation.name(error.node)} (node {error.node})"
    if expected is None or got is None or (expected.shape, expected.dtype) != (got.shape, got.dtype):
        yield place
        yield f"  expected {_whole(expected)}   got {_whole(got)}"
    else:
        cell = differing_cells(expected, got)[0]
        yield f"{place}, cell {cell}"
        yield f"  expected {_word(expected, cell)}   got {_word(got, cell)}"
    if guess := diagnose(notation.case, error):
        yield f"looks like: {guess}"


def _whole(slot: Slot) -> str:
    return (
        "none"
        if slot is None
        else f"{show_tensor(np.asarray(slot))} ({slot.dtype}, shape {list(slot.shape)})"
    )


def _word(tensor: Array, cell: int) -> str:
    number = np.asarray(tensor.flat[cell])
    return f"{show_tensor(number)} ({hex_words(number)})"
