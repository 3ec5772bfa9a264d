"""What the commands that run laws do before and after."""

import _thread
import argparse
import os
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tapelaws.formats.files import require_writable
from tapelaws.model.backend import Case
from tapelaws.model.refusals import InvalidArgument

if TYPE_CHECKING:
    from tapelaws.laws import Law

Render = TypeVar("Render")


def reports_to_write(options: argparse.Namespace, **renders: Render) -> list[tuple[Path, Render]]:
    """Each option of that name that was given, with its way to render. Refuses now what would fail later."""
    given = {name: path for name in renders if (path := getattr(options, name))}
    if len({os.path.realpath(path) for path in given.values()}) < len(given):
        raise InvalidArgument(f"two of {', '.join(f'--{name}' for name in given)} name the same file")
    for path in given.values():
        require_writable(path)
    return [(path, renders[name]) for name, path in given.items()]


def corpus_in(folder: Path | None, chosen: Sequence[str] = ()) -> dict[str, list[Case]]:
    """One corpus may have records for the laws of `check` and for those of `certify`."""
    if folder is None:
        return defaultdict(list)
    from tapelaws.certify.catalogue import LAWS
    from tapelaws.checking.corpus import read_corpus
    from tapelaws.laws import select

    of_check = {law.id: partial(_can_judge, law) for law in select()}
    cases = read_corpus(folder, of_check | {law.id: law.is_about for law in LAWS})
    if others := [law for law in cases if chosen and law not in chosen]:
        print(
            f"tapelaws: the corpus's cases of {', '.join(others)} are not among this run's laws",
            file=sys.stderr,
        )
    return cases


def _can_judge(law: "Law", case: Case) -> bool:
    """A case that the law trips over, even on the reference, would pass for a fault of the backend."""
    from tapelaws.checking.runner import failure_of
    from tapelaws.laws import Violation
    from tapelaws.reference.backend import ReferenceBackend

    failure = failure_of(law, ReferenceBackend(), case)
    return failure is None or isinstance(failure.error, Violation)


@contextmanager
def no_interrupt_lost() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finalizer, or in Hypothesis's hook on garbage collection."""
    usual = sys.unraisablehook

    def raise_again(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _thread.interrupt_main).start()  # Once the finalizer is over.
        else:
            usual(unraisable)

    sys.unraisablehook = raise_again
    try:
        yield
    finally:
        sys.unraisablehook = usual


@contextmanager
def scratch_for_hypothesis() -> Iterator[None]:
    """Or it leaves a folder wherever the command is run."""
    from hypothesis.configuration import set_hypothesis_home_dir

    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def printable(text: str, keep: str = "") -> str:
    """With each character that could steer a terminal spelt out."""
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)
