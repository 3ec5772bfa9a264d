"""A backend in another process, which is started again after it has died or hung."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tapelaws.backends.foreign import Foreign
from tapelaws.backends.process import GRACE_SECONDS, Process
from tapelaws.model.backend import Case, Result
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import Refusal, Unsupported

START_TIMEOUTS = 3
"""Starting, and answering hello, may take this many times as long as a case."""
SHRINKING_MARGIN = 4
"""While a hang is shrunk, a case may take this many times as long as the slowest so far."""
LEAST_PATIENCE_SECONDS = 0.5
ELEMENTS_A_TIMEOUT = 2**17
"""A larger tape has more time, in proportion."""


def _elements(case: Case) -> int:
    sources = (node for node in case.nodes if not node.args) if isinstance(case, TapeCase) else ()
    return sum(np.size(node.fields.get("value", 0)) for node in sources)


class Remote(Foreign):
    """A subclass's `greeting` starts the process."""

    def __init__(self, timeout: float) -> None:
        self.timeout, self._slowest, self._cannot_start = timeout, 0.0, ""
        self.process: Process | None = None
        self._owner = os.getpid()

    def ask_about(self, case: Case, seconds: float) -> Result:
        raise NotImplementedError

    def answer(self, case: Case) -> Result:
        self.revive()
        started, timeouts = time.monotonic(), max(_elements(case) / ELEMENTS_A_TIMEOUT, 1)
        result = self.ask_about(case, timeouts * self.timeout)
        self._slowest = max(self._slowest, (time.monotonic() - started) / timeouts)
        return result

    def revive(self) -> None:
        """If it cannot start again, the rest goes unchecked, and the run still reports the crash."""
        self._leave_an_inherited_process()
        if self.process is None and not self._cannot_start:
            try:
                self.greeting()
            except Refusal as error:
                self.close(grace=0)
                self._cannot_start = f"it could not be started again: {error}"
        if self._cannot_start:
            raise Unsupported(self._cannot_start)

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """For shrinking, which asks only smaller cases, and would wait out the timeout on many of them."""
        usual = self.timeout
        self.timeout = min(usual, max(SHRINKING_MARGIN * self._slowest, LEAST_PATIENCE_SECONDS))
        try:
            yield
        finally:
            self.timeout = usual

    @contextmanager
    def in_conversation(self) -> Iterator[Process]:
        """After any fault the process is ended, since what it says next might answer the wrong question."""
        assert self.process
        try:
            yield self.process
        except BaseException:
            self.close(grace=0)
            raise

    def close(self, grace: float = GRACE_SECONDS) -> None:
        self._leave_an_inherited_process()
        process, self.process = self.process, None
        if process:
            process.close(grace)

    def _leave_an_inherited_process(self) -> None:
        """After a fork, it is still the parent's, and the threads that talk to it are gone."""
        if self._owner != os.getpid():
            self.process, self._owner = None, os.getpid()
