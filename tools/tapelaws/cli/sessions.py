"""What the commands that run laws do before and after."""

import _thread
import argparse
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO, TypeVar

from tapelaws.backends.foreign import unknown_names
from tapelaws.formats.files import require_distinct, require_writable
from tapelaws.model.backend import Backend, Case
from tapelaws.model.machine import usable_cores

Render = TypeVar("Render")


def reports_to_write(options: argparse.Namespace, **renders: Render) -> list[tuple[Path, Render]]:
    """Each option of that name that was given, with its way to render. Refuses now what would fail later."""
    given = {name: path for name in renders if (path := getattr(options, name))}
    require_distinct({f"--{name}": path for name, path in given.items()})
    for path in given.values():
        require_writable(path)
    return [(path, renders[name]) for name, path in given.items()]


def corpus_in(folder: Path | None, chosen: Sequence[str] = ()) -> dict[str, list[Case]]:
    """One corpus may have records for the laws of `check` and for those of `certify`."""
    if folder is None:
        return {}
    from tapelaws.certify import catalogue
    from tapelaws.checking.corpus import read_corpus
    from tapelaws.checking.graded import graded
    from tapelaws.laws import select

    cases = read_corpus(folder, [*map(graded, select()), *catalogue.chosen()])
    if others := [law for law in cases if chosen and law not in chosen]:
        warn(f"tapelaws: the corpus's cases of {', '.join(others)} are not among this run's laws")
    return cases


def jobs_for(options: argparse.Namespace, most: int) -> int | None:
    """One for each core, up to `most`, unless the user has said where the work is done."""
    is_chosen = options.jobs or options.scheduler or options.in_process
    return options.jobs if is_chosen else min(len(usable_cores()), most)


def warn_of_unknown_names(backend: Backend) -> None:
    for complaint in unknown_names(backend.hello()):
        warn(f"tapelaws: not checked: {complaint}")


class Terminated(KeyboardInterrupt):
    """SIGTERM has come."""


@contextmanager
def with_a_backend() -> Iterator[TextIO]:
    """Gives standard output, which what a backend prints must not reach. SIGTERM unwinds as Ctrl-C does, so
    that every process has ended before we do."""

    def terminate(*_: object) -> None:
        raise Terminated

    output = sys.stdout
    with ExitStack() as stack:
        if (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        ):
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminate))
        stack.enter_context(redirect_stdout(sys.stderr))
        yield output


@contextmanager
def running_laws() -> Iterator[TextIO]:
    from tapelaws.checking.workers import close_backend, scratch_for_hypothesis

    with with_a_backend() as output, scratch_for_hypothesis():
        try:
            yield output
        finally:
            close_backend()


@contextmanager
def no_interrupt_lost() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finalizer, or in Hypothesis's hook on garbage collection."""
    usual = sys.unraisablehook

    def raise_again(unraisable: Any) -> None:
        if number := {KeyboardInterrupt: signal.SIGINT, Terminated: signal.SIGTERM}.get(unraisable.exc_type):
            threading.Timer(0.01, _thread.interrupt_main, [number]).start()  # Once the finalizer is over.
        else:
            usual(unraisable)

    sys.unraisablehook = raise_again
    try:
        yield
    finally:
        sys.unraisablehook = usual


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def printable(text: str, keep: str = "") -> str:
    """With each character that could steer a terminal spelt out."""
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)
