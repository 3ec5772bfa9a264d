"""A backend at the other end of a pipe."""

import json

from tapelaws.backends.process import Died, Process
from tapelaws.backends.remote import START_TIMEOUTS, Remote
from tapelaws.formats.answer_json import HELLO, decode_answer, decode_hello
from tapelaws.formats.case_json import encode_case
from tapelaws.formats.json_text import parse_json, require_line
from tapelaws.model.backend import Case, Hello, Result
from tapelaws.model.refusals import InvalidCase

TIMEOUT_SECONDS = 10


class Pipe(Remote):
    def __init__(self, command: str, timeout: float | None = None) -> None:
        super().__init__(timeout or TIMEOUT_SECONDS)
        self._command, self._start_timeout = command, START_TIMEOUTS * self.timeout

    def greeting(self) -> Hello:
        self.process = Process(self._command)
        return decode_hello(self._ask(HELLO, self._start_timeout))

    def ask_about(self, case: Case, seconds: float) -> Result:
        return decode_answer(self._ask(encode_case(case), seconds), case)

    def _ask(self, request: object, seconds: float) -> object:
        question = json.dumps(request)
        require_line(len(question), "as a line on the pipe, the case")
        with self.in_conversation() as process:
            line = process.ask(question.encode(), seconds).decode("utf-8-sig", "replace")
            try:
                return parse_json(line)
            except InvalidCase as error:
                raise Died(f"it wrote {line[:80]!r}: {error}{process.said()}") from None
