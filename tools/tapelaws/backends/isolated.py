"""A backend in Python, run in a process of its own. `hosting.py` is the other end."""

import pickle
import sys
from contextlib import suppress
from typing import IO, Any

from tapelaws.backends import is_ours
from tapelaws.backends.hosting import framed, next_message
from tapelaws.backends.process import Process
from tapelaws.backends.remote import START_TIMEOUTS, Remote
from tapelaws.model.backend import Case, Hello, Result
from tapelaws.model.refusals import BackendFault, Refusal, Unsupported

TIMEOUT_SECONDS = 60
LONG_TIMEOUT_SECONDS = 600
"""For a backend that compiles, and for our own, which get far larger cases."""
LEAST_START_SECONDS = 30
"""Importing a framework takes seconds, however short the timeout for a case is."""
_HOST = """
import sys
sys.path[:], sys.argv[1:] = sys.argv[1:], []
from tapelaws.backends.hosting import host
host()
"""


class _Host(Process):
    def __init__(self) -> None:
        super().__init__([sys.executable, "-c", _HOST, *map(str, sys.path)])

    def framed(self, question: bytes) -> bytes:
        return framed(question)

    def next_answer(self, output: IO[bytes]) -> bytes | None:
        return next_message(output)


class Isolated(Remote):
    def __init__(self, name: str, timeout: float | None = None, loads: tuple[str, ...] = ()) -> None:
        super().__init__(timeout or TIMEOUT_SECONDS)
        self._name, self._loads, self._may_wait_longer = name, loads, timeout is None
        self._start_timeout = max(START_TIMEOUTS * self.timeout, LEAST_START_SECONDS)

    def start(self) -> None:
        """Loads the backend. A name that leads nowhere is refused here, in its own words."""
        self.process = _Host()
        self._call("load", (self._name, self._loads), self._start_timeout)

    def greeting(self) -> Hello:
        if self.process is None:
            self.start()
        hello: Hello = self._call("hello", None, self._start_timeout)
        if self._may_wait_longer and ("compiles" in hello.features or is_ours(self._name)):
            self.timeout, self._may_wait_longer = LONG_TIMEOUT_SECONDS, False
        return hello

    def ask_about(self, case: Case, seconds: float) -> Result:
        result: Result = self._call("run", case, seconds)
        return result

    def script(self, case: Case) -> str | None:
        with suppress(Unsupported, BackendFault):  # The finding stands without a script.
            self.revive()
            script: str | None = self._call("script", case, self._start_timeout)
            return script
        return None

    def _call(self, request: str, argument: object, seconds: float) -> Any:
        with self.in_conversation() as process:
            question = pickle.dumps((request, argument), pickle.HIGHEST_PROTOCOL)
            answer = pickle.loads(process.ask(question, seconds))
            sys.stderr.write(process.standard_error())
        if isinstance(answer, Refusal):
            raise answer
        return answer
