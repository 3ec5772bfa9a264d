"""A backend at the other end of a pipe."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tapelaws.backends.foreign import Foreign
from tapelaws.backends.process import GRACE_SECONDS, Died, Process
from tapelaws.formats.answer_json import HELLO, decode_answer, decode_hello
from tapelaws.formats.case_json import encode_case
from tapelaws.formats.json_text import parse_json, require_line
from tapelaws.model.backend import Case, Hello, Result
from tapelaws.model.refusals import InvalidCase

TIMEOUT_SECONDS = 10
START_TIMEOUTS = 3
"""Starting, and answering hello, may take this many times as long as a case."""
SHRINKING_MARGIN = 4
"""While shrinking, a case may take this many times as long as the slowest so far."""
LEAST_PATIENCE_SECONDS = 0.5


class Pipe(Foreign):
    def __init__(self, command: str, timeout: float = TIMEOUT_SECONDS) -> None:
        self.command, self._timeout = command, timeout
        self._patience, self._slowest = timeout, 0.0
        self._process: Process | None = None

    def greeting(self) -> Hello:
        self._process = Process(self.command)
        return decode_hello(self._ask(HELLO, START_TIMEOUTS * self._timeout))

    def answer(self, case: Case) -> Result:
        if self._process is None:
            self.greeting()
        started = time.monotonic()
        document = self._ask(encode_case(case), self._patience)
        self._slowest = max(self._slowest, time.monotonic() - started)
        return decode_answer(document, case)

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """For shrinking, which asks only smaller cases, and would wait out the timeout on many of them."""
        self._patience = min(self._timeout, max(SHRINKING_MARGIN * self._slowest, LEAST_PATIENCE_SECONDS))
        try:
            yield
        finally:
            self._patience = self._timeout

    def close(self) -> None:
        if self._process:
            self._process.close(GRACE_SECONDS)
            self._process = None

    def _ask(self, request: object, seconds: float) -> object:
        """After any fault the process is ended, since its next line might answer the wrong question."""
        assert self._process
        question = json.dumps(request)
        require_line(len(question), "as a line on the pipe, the case")
        try:
            line = self._process.ask(question.encode(), seconds).decode("utf-8-sig", "replace")
            try:
                return parse_json(line)
            except InvalidCase as error:
                raise Died(f"it wrote {line[:80]!r}: {error}{self._process.said()}") from None
        except BaseException:
            self._process.close()
            self._process = None
            raise
