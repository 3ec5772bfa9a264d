"""The command's end of a worker, which runs only while it is being asked something."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from typing import Any

from tapelaws.bench import machine
from tapelaws.bench.implementations import Entrant
from tapelaws.bench.worker import Ended
from tapelaws.model.refusals import BackendFault, Refusal

START = """
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from tapelaws.bench.worker import serve
with suppress(EOFError, ConnectionError):
    serve(Connection(int(sys.argv[1])))
"""
STANDARD_ERROR = 2


class Contender:
    """Idle threads of OpenMP, OpenBLAS and XLA spin, and would slow the next implementation's turn. So
    between requests the whole process is stopped."""

    def __init__(self, entrant: Entrant, threads: int) -> None:
        self.entrant, self._in_session = entrant, False
        cores = machine.cores_for(threads)
        self._connection, theirs = Pipe()
        with theirs:
            # A group of its own can be stopped whole, and the kernel ends it if we are killed meanwhile.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", START, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=STANDARD_ERROR,
                pass_fds=[theirs.fileno()],
                env=os.environ | machine.thread_settings(threads),
                process_group=0,
            )
        # PyTorch feeds a GPU from several threads, so there it keeps every core.
        self._connection.send((entrant, [] if entrant.on_gpu else cores))

    @contextmanager
    def session(self) -> Iterator[None]:
        """A fresh process, to which `ask` speaks."""
        with suppress(OSError):  # `ask` will report it.
            self._connection.send("begin")
        self._in_session = True
        try:
            yield
        except Refusal:
            self._end_session()
            raise
        self._end_session()

    def ask(self, method: str, *arguments: object) -> Any:
        """Calls that method of `worker.Session`."""
        answer = self._exchange((method, *arguments))
        if isinstance(answer, Ended):
            self._in_session = False
            status = answer.status
            how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
            raise BackendFault(f"its process was ended {how}")
        if isinstance(answer, Refusal):
            raise answer
        return answer

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._connection.close()

    def _end_session(self) -> None:
        if self._in_session:
            self._in_session = False
            self._exchange("end")

    def _exchange(self, request: object) -> Any:
        self._signal(signal.SIGCONT)
        try:
            self._connection.send(request)
            answer = self._connection.recv()
        except (EOFError, OSError):
            return Ended(self._process.wait())
        self._signal(signal.SIGSTOP)
        return answer

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
