"""Where work runs: here, in other processes, or on a Dask cluster. Results are always read in the order in
which the work was given."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

from hypothesis.configuration import set_hypothesis_home_dir

from tapelaws.backends.opening import Address
from tapelaws.checking.subject import Subject
from tapelaws.drivers.scratch import blaming_the_machine
from tapelaws.model.refusals import InvalidArgument, Unavailable

Result = TypeVar("Result")
# Hypothesis and the backends have state of their own, so a worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()
_open_backend, _subjects = ExitStack(), dict[Address, Subject]()


def subject_at(address: Address) -> Subject:
    """A process keeps its backend open from one piece of work to the next, since starting one is slow."""
    if address not in _subjects:
        close_backend()
        _subjects[address] = Subject(_open_backend.enter_context(address.opened()), address.dtypes)
    return _subjects[address]


def close_backend() -> None:
    _subjects.clear()
    _open_backend.close()


class Workers:
    """These are none: work runs in this process, when its result is asked for."""

    are_remote = False

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        return partial(function, *arguments)


class _Processes(Workers):
    are_remote = True

    def __init__(self, pool: ProcessPoolExecutor) -> None:
        self._pool = pool

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        with _losing_a_worker():
            future = self._pool.submit(on_a_worker, partial(function, *arguments))
        return _losing_a_worker()(future.result)


@contextmanager
def _losing_a_worker() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise Unavailable("a worker was killed, perhaps for want of memory; try fewer --jobs") from None


def _start_worker(threads: str | None) -> None:
    def end_with_the_command() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command hears Ctrl-C, and ends its workers.
    signal.signal(signal.SIGTERM, _end_worker)
    threading.Thread(target=end_with_the_command, daemon=True).start()
    os.dup2(2, 1)  # What a backend prints must not pass for our results.
    # A backend keeps its threads, and so its kernels. But one that spins takes a core from another job.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if threads:
        os.environ.setdefault("TAPELAWS_THREADS", threads)


def _end_worker(*_: object) -> None:
    try:
        close_backend()
    finally:
        os._exit(0)


@contextmanager
def scratch_for_hypothesis() -> Iterator[None]:
    """Or it leaves a folder wherever the command is run."""
    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def on_a_worker(work: Callable[[], Result]) -> Result:
    with _ONE_AT_A_TIME, scratch_for_hypothesis():
        return work()


@contextmanager
def _processes(jobs: int, threads: str | None) -> Iterator[Workers]:
    others = set(multiprocessing.active_children())
    with blaming_the_machine():  # Its locks are files.
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (threads,))
    try:
        yield _Processes(pool)
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        pool.shutdown()


def close_idle_backend() -> None:
    if _ONE_AT_A_TIME.acquire(blocking=False):
        try:
            close_backend()
        finally:
            _ONE_AT_A_TIME.release()


def workers(
    jobs: int | None, scheduler: str | None, threads: str | None = None
) -> AbstractContextManager[Workers]:
    """`threads` is what the engine gets in each of several jobs, unless the user has set a number."""
    if jobs and scheduler:
        raise InvalidArgument("give --jobs or --scheduler, and not both")
    if scheduler:
        from tapelaws.checking.cluster import cluster

        return cluster(scheduler)
    return _processes(jobs, threads) if jobs and jobs > 1 else nullcontext(Workers())
