"""Tells the reader of a failure where to look and how to see it again."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import oslex

from tapelaws.backends.opening import Address
from tapelaws.checking.diagnosis import (
    are_comparable,
    diagnose,
    guess_from_a_stall,
    guess_from_contributions,
    guess_from_numbers,
)
from tapelaws.checking.findings import Finding
from tapelaws.checking.graded import HOLDS, judged_name
from tapelaws.checking.judging import complaint_of
from tapelaws.checking.kinds import kind_of
from tapelaws.checking.notation import Notation, show_tensor
from tapelaws.checking.subject import REFERENCE
from tapelaws.formats.case_json import encode_case
from tapelaws.formats.files import is_there, write_atomically
from tapelaws.laws.expect import Mismatch
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import FileError
from tapelaws.model.tensors import differing_elements, hex_words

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


def saved(finding: Finding, folder: Path, address: Address, script: str | None = None) -> list[str]:
    """Saves the shrunk case, and gives the lines that say how to see it again."""
    name = judged_name(finding.law, finding.level)
    try:
        path = save_case(folder, name, finding.shrunk.case)
        if script:
            write_atomically(path.with_suffix(".py"), script.encode())
    except FileError as error:
        return [f"the case is not saved ({error}); choose another folder with --failures"]
    file = f"./{path}" if str(path).startswith("-") else str(path)
    return [
        f"replay: {oslex.join(['tapelaws', 'run', file, *address.arguments])}",
        f"add --judge {name} for the verdict in place of the result",
        *([f"script: {path.with_suffix('.py')}"] if script else []),
    ]


def headline(law: str, level: str) -> str:
    return f"{law} failed" if level == HOLDS else f"{law} is not {level}"


def describe(finding: Finding, backend: str, *endings: str) -> str:
    case, kind = finding.shrunk.case, kind_of(finding.shrunk.case)
    before, after = finding.found.size()[0], finding.shrunk.size()[0]
    setting = f"shrunk from {before} {kind.unit} to {after}; " * (before > after) + kind.setting(case)
    if isinstance(case, TapeCase) and finding.level in (HOLDS, "bitwise"):
        setting += f", {case.profile}"
    lines = [
        f"{headline(finding.law, finding.level)} on {backend} ({setting})",
        *account_of(case, finding.shrunk.error),
        *["note: it passed when run again, so it depends on chance or on earlier cases"]
        * (not finding.recurs),
        *endings,
    ]
    return "\n  ".join("\n".join(lines).splitlines())


def account_of(case: Case, error: Exception) -> list[str]:
    return [*_wrapped(kind_of(case).statements(case)), *_complaint(case, error)]


def _wrapped(statements: list[str]) -> list[str]:
    lines = statements[:1]
    for statement in statements[1:]:
        if len(lines[-1]) + len(statement) < WIDTH:
            lines[-1] += f";  {statement}"
        else:
            lines.append(statement)
    return lines


def _complaint(case: Case, error: Exception) -> Iterator[str]:
    if not isinstance(error, Mismatch):
        yield complaint_of(error)
        return
    what, index = error.place.what, error.place.index
    place = (
        Notation(case).place(what, index) if isinstance(case, TapeCase) and index is not None else error.place
    )
    if error.element is not None and error.bound is not None:
        yield f"first difference: {place}, element {error.element}"
        yield from _outside_its_bound(
            error.expected.flat[error.element], error.bound, error.got.flat[error.element]
        )
    elif are_comparable(error.expected, error.got):
        expected, got = np.asarray(error.expected), np.asarray(error.got)
        element = differing_elements(expected, got)[0] if error.element is None else error.element
        beside = f" from {error.beside}" if error.beside else ""
        yield f"first difference: {place}, element {element}"
        yield f"  expected {_word(expected.flat[element])}{beside}   got {_word(got.flat[element])}"
    else:
        yield f"first difference: {place}"
        yield f"  expected {_whole(error.expected)}   got {_whole(error.got)}"
    if guess := _guess(case, error):
        yield f"looks like: {guess}"


def _outside_its_bound(true: float, bound: float, got: np.floating) -> Iterator[str]:
    with np.errstate(all="ignore"):
        expected, distance = np.asarray(true, got.dtype), abs(float(got) - true)
        ulps = f", {distance / float(np.spacing(abs(expected))):.3g} ulps" if expected else ""
    if bound > abs(true) and not np.isfinite(got):
        wanted = "a finite number"
    else:
        wanted = f"{expected!s} +- {bound:.2g}" if bound else f"{expected!s} exactly"
    yield f"  expected {wanted}   got {_word(got)}"
    if np.isfinite(distance):
        yield f"  off by {distance:.3g}{ulps}"


def _guess(case: Case, error: Mismatch) -> str | None:
    if not isinstance(case, TapeCase):
        return guess_from_numbers(error.expected, error.got) if error.bound is None else None
    if error.bound is None:
        return diagnose(case, error)
    if guess := guess_from_a_stall(error):
        return guess
    right = REFERENCE.run(case).grads[error.place.index or 0]
    return guess_from_contributions(case, error.place, right, error.got)


def _whole(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return f"{show_tensor(np.asarray(value))} ({value.dtype}, shape {list(value.shape)})"
    return "none" if value is None else str(value)


def _word(element: np.floating) -> str:
    return f"{element!s} ({hex_words(np.asarray(element))})"
