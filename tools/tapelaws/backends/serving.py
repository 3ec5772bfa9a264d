"""Puts any backend at the end of a pipe."""

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from tapelaws.backends.foreign import run_guarded
from tapelaws.formats.answer_json import encode_hello
from tapelaws.formats.case_json import decode_case, encode_error, encode_result
from tapelaws.formats.json_text import parse_json, require_line
from tapelaws.model import limits
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import Refusal


def request_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Of a line that is too long, only enough is kept to refuse it."""
    while line := stream.readline(limits.MAX_LINE_BYTES + 1):
        yield line
        while line and not line.endswith(b"\n"):
            line = stream.readline(limits.MAX_LINE_BYTES)


def served(backend: Backend, lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in filter(bytes.strip, lines):
        try:
            yield _answer(backend, line)
        except Refusal as error:
            yield encode_error(error)


def _answer(backend: Backend, line: bytes) -> dict[str, Any]:
    require_line(len(line.removesuffix(b"\n")), "the request")
    request = parse_json(line.decode("utf-8-sig", "replace"))
    if isinstance(request, dict) and request.get("kind") == "hello":
        return encode_hello(backend.hello())
    return encode_result(run_guarded(backend, decode_case(request)))


def answer_line(answer: dict[str, Any]) -> str:
    line = json.dumps(answer)
    try:
        require_line(len(line), "the answer")
    except Refusal as error:
        return json.dumps(encode_error(error))
    return line
