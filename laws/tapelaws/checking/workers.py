"""Where work runs: here, in other processes, or on a Dask cluster. Results are always read in the order in
which the work was given."""

import importlib
import logging
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache, partial
from itertools import count
from typing import Any, TypeVar

from tapelaws.backends.opening import Address
from tapelaws.checking.subject import Subject
from tapelaws.model.refusals import InvalidArgument, Unavailable
from tapelaws.playback.scratch import blaming_the_machine

Result = TypeVar("Result")
CONNECT_SECONDS = 10
# Hypothesis and the backends have state of their own, so a worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()
_open_backend, _subjects = ExitStack(), dict[Address, Subject]()


def subject_at(address: Address) -> Subject:
    """A process keeps its backend open from one piece of work to the next, since starting one is slow."""
    if address not in _subjects:
        close_backend()
        _subjects[address] = Subject(_open_backend.enter_context(address.opened()))
    return _subjects[address]


def close_backend() -> None:
    _subjects.clear()
    _open_backend.close()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
            future = self._pool.submit(_on_a_worker, partial(function, *arguments))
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
    if threads:
        os.environ.setdefault("TAPELAWS_THREADS", threads)


def _end_worker(*_: object) -> None:
    try:
        close_backend()
    finally:
        os._exit(0)


def _on_a_worker(work: Callable[[], Result]) -> Result:
    from hypothesis.configuration import set_hypothesis_home_dir

    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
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


class _Cluster(Workers):
    are_remote = True

    def __init__(self, client: Any) -> None:
        self._client, self._priorities = client, count(0, -1)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        folder, work = os.getcwd(), partial(function, *arguments)  # noqa: PTH109
        # The oldest work goes first, since its result is the next to be read.
        future = self._client.submit(_on_a_cluster, folder, work, pure=False, priority=next(self._priorities))
        return partial(_result_of, future)


@cache
def _keep_dask_from_global_random() -> None:
    """Dask sizes up each message, every heartbeat included, by `random.sample` on a thread of its own.

    That would change the numbers of a backend that uses `random`, and Hypothesis would blame our strategies.
    """
    vars(importlib.import_module("dask.sizeof"))["random"] = random.Random()
    # Dask also draws the delay before it retries a connection. No strategy of ours reads `random`.
    warnings.filterwarnings("ignore", "Do not use the `random` module inside strategies")


def _on_a_cluster(folder: str, work: Callable[[], Result]) -> Result:
    _keep_dask_from_global_random()
    if folder not in sys.path:
        sys.path.append(folder)  # For `module:attr`.
    return _on_a_worker(work)


def _close_idle_backend() -> None:
    if _ONE_AT_A_TIME.acquire(blocking=False):
        try:
            close_backend()
        finally:
            _ONE_AT_A_TIME.release()


def _result_of(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except (CancelledError, ConnectionError, TimeoutError, KilledWorker) as error:
        raise Unavailable(
            f"the Dask cluster could not finish the work: {str(error).partition(chr(10))[0]}"
        ) from None


@contextmanager
def _cluster(scheduler: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise Unavailable("--scheduler needs the extra 'search': pip install '.[search]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise Unavailable(f"cannot reach the Dask scheduler {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            print(f"waiting for a worker to join {scheduler}", file=sys.stderr)
        yield _Cluster(client)
        with suppress(OSError):
            client.run(_close_idle_backend, on_error="ignore")


def workers(
    jobs: int | None, scheduler: str | None, threads: str | None = None
) -> AbstractContextManager[Workers]:
    """`threads` is what the engine gets in each of several jobs, unless the user has set a number."""
    if jobs and scheduler:
        raise InvalidArgument("give --jobs or --scheduler, and not both")
    if scheduler:
        return _cluster(scheduler)
    return _processes(jobs, threads) if jobs and jobs > 1 else nullcontext(Workers())
