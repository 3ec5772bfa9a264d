"""Workers on a Dask cluster, for `--scheduler`."""

import importlib
import logging
import os
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import count
from typing import Any

from tapelaws.checking.workers import Result, Workers, close_idle_backend, on_a_worker
from tapelaws.model.refusals import Unavailable

CONNECT_SECONDS = 10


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
    return on_a_worker(work)


def _result_of(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except (CancelledError, ConnectionError, TimeoutError, KilledWorker) as error:
        raise Unavailable(
            f"the Dask cluster could not finish the work: {str(error).partition(chr(10))[0]}"
        ) from None


@contextmanager
def cluster(scheduler: str) -> Iterator[Workers]:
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
            client.run(close_idle_backend, on_error="ignore")
