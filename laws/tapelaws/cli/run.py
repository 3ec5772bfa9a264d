"""Evaluate a case (JSON), or one case a line (JSON Lines), and print one result a line."""

import argparse
import json
import sys
from pathlib import Path

from tapelaws.backends.opening import Address
from tapelaws.cli.arguments import add_backend, add_command
from tapelaws.formats.case_json import case_texts, encode_refusal, encode_result, parse_case
from tapelaws.formats.files import read_bytes
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import FileError, InvalidCase, Refusal, Unavailable, located


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the cases; - for standard input")
    add_backend(parser, any_kind=True)
    add_command(parser)


def execute(options: argparse.Namespace) -> int:
    name = "standard input" if options.file == "-" else options.file
    if options.file == "-" and sys.stdin is None:
        raise FileError("standard input is closed")
    content = sys.stdin.buffer.read() if options.file == "-" else read_bytes(Path(options.file))
    with located(name):
        texts = list(case_texts(content))
    if not texts:
        raise InvalidCase(f"{name} holds no case")

    backend_name = None if options.command and options.backend == "cpu" else options.backend
    with Address(backend_name, options.command, options.timeout).opened() as backend:
        return _answer(backend, name, texts)


def _answer(backend: Backend, name: str, texts: list[tuple[int, str]]) -> int:
    complaints = []
    for line, text in texts:
        try:
            answer = encode_result(backend.run(parse_case(text)))
        except Unavailable:
            raise
        except Refusal as refusal:
            answer = encode_refusal(refusal)
            complaints.append(f"{name}, line {line}: {refusal}" if len(texts) > 1 else f"{name}: {refusal}")
        print(json.dumps(answer))
    if complaints:
        others = f" ({len(complaints)} of {len(texts)} cases have no result)" if len(complaints) > 1 else ""
        sys.stdout.flush()
        raise InvalidCase(complaints[0] + others)
    return 0
