"""Where work runs: here, or on Dask workers. Results are always read in the order in which the work was
given."""

import importlib
import logging
import os
import random
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import count
from typing import Any, TypeVar

from tapelaws.model.refusals import InvalidArgument, Unavailable

Result = TypeVar("Result")
CONNECT_SECONDS = 10
# Hypothesis and the backends have state of their own, so a worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()
# By default Dask profiles and polls its workers many times a second, on the cores that should do the work.
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # With this set, malloc asks the kernel anew for every large array.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class Workers:
    """With no client, work runs in this process, when its result is asked for."""

    def __init__(self, client: Any = None) -> None:
        self._client, self._priorities = client, count(0, -1)

    @property
    def are_remote(self) -> bool:
        return self._client is not None

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        if self._client is None:
            return partial(function, *arguments)
        folder, work = os.getcwd(), partial(function, *arguments)  # noqa: PTH109
        # The oldest work goes first, since its result is the next to be read.
        future = self._client.submit(_on_a_worker, folder, work, pure=False, priority=next(self._priorities))
        return partial(_result_of, future)


@cache
def _keep_dask_from_global_random() -> None:
    """Dask sizes up each message, every heartbeat included, by `random.sample` on a thread of its own.

    That would change the numbers of a backend that uses `random`, and Hypothesis would blame our strategies.
    """
    vars(importlib.import_module("dask.sizeof"))["random"] = random.Random()
    # Dask also draws the delay before it retries a connection. No strategy of ours reads `random`.
    warnings.filterwarnings("ignore", "Do not use the `random` module inside strategies")


def _on_a_worker(folder: str, work: Callable[[], Result]) -> Result:
    from hypothesis.configuration import set_hypothesis_home_dir

    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory() as scratch:
        _keep_dask_from_global_random()
        set_hypothesis_home_dir(scratch)
        if folder not in sys.path:
            sys.path.append(folder)  # For `module:attr`.
        return work()


def _result_of(future: Any) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return future.result()
    except (CancelledError, ConnectionError, TimeoutError, KilledWorker) as error:
        raise Unavailable(
            f"the Dask cluster could not finish the work: {str(error).partition(chr(10))[0]}"
        ) from None


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    if jobs and scheduler:
        raise InvalidArgument("give --jobs or --scheduler, and not both")
    if (jobs or 1) == 1 and not scheduler:
        yield Workers()
        return
    try:
        import dask.config
        from distributed import Client, LocalCluster
    except ImportError:
        raise Unavailable("--jobs and --scheduler need the extra 'search': pip install '.[search]'") from None
    with ExitStack() as stack:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        stack.enter_context(dask.config.set({} if scheduler else _LOCAL_SETTINGS))
        try:
            place = scheduler or stack.enter_context(
                LocalCluster(
                    n_workers=jobs,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    # Even with no dashboard, the scheduler would serve HTTP on port 8787 of every interface.
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    silence_logs=logging.CRITICAL,
                    env={"TAPELAWS_THREADS": os.environ.get("TAPELAWS_THREADS", "1")},
                    local_directory=stack.enter_context(
                        tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                    ),
                )
            )
            client = stack.enter_context(Client(place, timeout=CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"cannot reach the Dask scheduler {scheduler or 'for --jobs'}: {error}"
            ) from None
        if not client.nthreads():
            print(f"waiting for a worker to join {scheduler}", file=sys.stderr)
        yield Workers(client)
