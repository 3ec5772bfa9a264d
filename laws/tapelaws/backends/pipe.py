"""A backend at the other end of a pipe, and any backend put at the end of one."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from tapelaws.backends.foreign import Foreign
from tapelaws.backends.process import GRACE_SECONDS, Died, Process
from tapelaws.formats.answer_json import HELLO, decode_answer, decode_hello, encode_hello
from tapelaws.formats.case_json import decode_case, encode_case, encode_refusal, encode_result
from tapelaws.formats.json_text import parse_json, require_line
from tapelaws.model import limits
from tapelaws.model.backend import Backend, Case, Hello, Result
from tapelaws.model.refusals import InvalidCase, Refusal

TIMEOUT_SECONDS = 10
START_TIMEOUTS = 3
"""Starting, and answering hello, may take this many times as long as a case."""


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
        self._patience = min(self._timeout, max(4 * self._slowest, 0.5))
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
        require_line(len(question := json.dumps(request)), "as a line on the pipe, the case")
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


def served(backend: Backend, lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in filter(bytes.strip, lines):
        try:
            require_line(len(line.removesuffix(b"\n")), "the request")
            request = parse_json(line.decode("utf-8-sig", "replace"))
            is_hello = isinstance(request, dict) and request.get("kind") == "hello"
            yield (
                encode_hello(backend.hello())
                if is_hello
                else encode_result(backend.run(decode_case(request)))
            )
        except Refusal as refusal:
            yield encode_refusal(refusal)


def request_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Of a line that is too long, only enough is kept to refuse it."""
    while line := stream.readline(limits.MAX_LINE_BYTES + 1):
        yield line
        while line and not line.endswith(b"\n"):
            line = stream.readline(limits.MAX_LINE_BYTES)


def answer_line(answer: dict[str, Any]) -> str:
    try:
        require_line(len(line := json.dumps(answer)), "the answer")
    except Refusal as refusal:
        return json.dumps(encode_refusal(refusal))
    return line
