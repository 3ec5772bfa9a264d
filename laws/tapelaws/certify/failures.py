"""Turns a shrunk counterexample into what its reader needs: a text, a case file, and perhaps a script."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tapelaws.backends.frameworks.scripts import Scripted
from tapelaws.backends.pipe import Pipe
from tapelaws.certify.judging import Deviation, Reading
from tapelaws.certify.running import Tally
from tapelaws.certify.step_levels import other_fits
from tapelaws.certify.subject import REFERENCE, Subject
from tapelaws.checking.diagnosis import diagnose
from tapelaws.checking.failures import replay_lines, save_case, shown_case, word
from tapelaws.checking.notation import Notation
from tapelaws.formats.files import write_atomically
from tapelaws.laws.expect import Difference, Violation
from tapelaws.laws.twins import passes
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.refusals import BackendFault, FileError, Refusal


@dataclass(frozen=True)
class Failure:
    law: str
    level: str
    case: Case
    text: str
    place: int | None
    """The node that differs, or the call."""
    script: str | None


@dataclass(frozen=True)
class Reporter:
    subject: Subject
    address: str
    """What `--backend` takes to reach it."""
    folder: Path

    def failure(self, law: str, level: str, tally: Tally) -> Failure:
        assert tally.found
        assert tally.shrunk
        case, error = tally.shrunk.case, tally.shrunk.error
        setting, statements = shown_case(tally.found, tally.shrunk, with_profile=level == "bitwise")
        lines = [
            f"{law} is not {level} on {self.subject.hello.name} ({setting})",
            *statements,
            *complaint(case, error),
        ]
        if (
            level == "correct"
            and isinstance(error, Deviation)
            and (guess := self._guess(case, tally.found.case, error))
        ):
            lines.append(f"looks like: {guess}")
        lines += _asides(law, case)
        script = self._script(case, error)
        try:
            file = save_case(self.folder, f"{law}.{level}", case)
            lines += replay_lines(file, f"{law}.{level}", *self._reached_by())
            if script:
                write_atomically(file.with_suffix(".py"), script.encode())
                lines.append(f"script: {file.with_suffix('.py')}")
        except FileError as refusal:
            lines.append(f"the case is not saved ({refusal}); choose another folder with --failures")
        place = None
        if isinstance(error, Deviation):
            place = error.reading.index if isinstance(case, TapeCase) else error.reading.call
        return Failure(law, level, case, "\n  ".join("\n".join(lines).splitlines()), place, script)

    def _reached_by(self) -> tuple[str, str]:
        backend = self.subject.backend
        return (backend.command, "--command") if isinstance(backend, Pipe) else (self.address, "--backend")

    def _guess(self, case: Case, found: Case, error: Deviation) -> str | None:
        reading = error.reading
        if isinstance(case, TapeCase) and reading.what == "gradient":
            right = REFERENCE.run(case).grads[reading.index]
            difference = Difference("gradient", reading.index, right, reading.tensor)
            return diagnose(case, difference, by_numbers=False)
        if isinstance(case, OptimizerCase) and isinstance(found, OptimizerCase) and error.bound is not None:
            with suppress(BackendFault):
                if fits := other_fits(self.subject, [case, found]):
                    return f"it fails the dialect {self.subject.hello.dialect}, but fits {' or '.join(fits)}"
        return None

    def _script(self, case: Case, error: Exception) -> str | None:
        if not isinstance(backend := self.subject.backend, Scripted):
            return None
        return backend.script(case) + (_ending(case, error) if isinstance(error, Deviation) else "")


def _asides(law: str, case: Case) -> Iterator[str]:
    if not isinstance(case, TapeCase):
        return
    if law.startswith("op.") and (op := law.removeprefix("op.")) not in {node.op for node in case.nodes}:
        yield f"note: this fails without `{op}`"
    if len(passes(case)) > 1:
        yield "note: if only one backward pass is allowed, leave `repeat_backward` out of the features"


def _ending(case: Case, error: Deviation) -> str:
    """The last line of a script, which prints the cell that is wrong."""
    margin = f"from {error.beside}" if error.bound is None else f"+- {error.bound:.2g}"
    words = f"expected {error.expected:.17g} {margin}, got"
    return f"print({words!r}, np.ravel({_name_in_script(case, error.reading)})[{error.cell}])\n"


def _name_in_script(case: Case, reading: Reading) -> str:
    if not isinstance(case, TapeCase):
        return f"history[{reading.call}][{reading.index}]"
    if reading.what == "value":
        return f"outputs[{[step.output for step in passes(case)].index(reading.index)}]"
    older_leaves = sum(node.op == "leaf" for node in case.nodes[: reading.index])
    return f"grads[{older_leaves}]"


def complaint(case: Case, error: Exception) -> Iterator[str]:
    if isinstance(error, Deviation):
        yield from _first_difference(case, error)
    elif isinstance(error, Violation | BackendFault):
        yield str(error)
    elif isinstance(error, Refusal):
        yield f"it refused this valid case: {error}"
    else:
        yield f"it raised {type(error).__name__}: {error}"


def _first_difference(case: Case, error: Deviation) -> Iterator[str]:
    reading, got = error.reading, error.got
    place = Notation(case).place(reading.what, reading.index) if isinstance(case, TapeCase) else reading
    with np.errstate(all="ignore"):
        expected = np.asarray(error.expected, got.dtype)
        distance = abs(float(got) - error.expected)
        ulps = f", {distance / float(np.spacing(abs(expected))):.3g} ulps" if expected else ""
    if error.bound is None:
        wanted = f"{word(expected, 0)} from {error.beside}"
    elif error.bound > abs(error.expected) and not np.isfinite(got):
        wanted = "a finite number"
    else:
        wanted = f"{expected!s} +- {error.bound:.2g}" if error.bound else f"{expected!s} exactly"
    yield f"first difference: {place}, cell {error.cell}"
    yield f"  expected {wanted}   got {word(got, 0)}"
    if np.isfinite(distance) and distance:
        yield f"  off by {distance:.3g}{ulps}"
