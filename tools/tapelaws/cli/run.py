"""Evaluate a case (JSON), or one case a line (JSON Lines), and print one result a line."""

import argparse
import json
from dataclasses import replace
from functools import cache, partial
from math import inf
from pathlib import Path
from typing import TextIO

from tapelaws.backends.foreign import run_guarded
from tapelaws.backends.opening import Address
from tapelaws.cli.arguments import Parser, add_backend, add_command, add_isolation, address_in, standard_input
from tapelaws.cli.sessions import printable, warn_of_unknown_names, with_a_backend
from tapelaws.formats.case_json import case_texts, encode_error, encode_result, parse_case
from tapelaws.formats.files import read_bytes, read_stream
from tapelaws.model import limits
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidCase, Refusal, Unavailable, located

_NODES = [{"op": "leaf", "value": {"shape": [2], "data": [1, 2]}}, {"op": "mul", "args": [0, 0]}]
EXAMPLE = json.dumps({"kind": "tape", "nodes": _NODES, "backward": [{"output": 1}]})


def add_arguments(parser: Parser) -> None:
    parser.add("file FILE", "the cases; - for standard input")
    add_backend(parser, any_kind=True, may_stand_in=True)
    add_command(parser)
    add_isolation(parser, default_timeout="as for certify; none for a backend in Python, without --judge")
    laws = "a law of check, or one of certify with its level, like op.mul.correct"
    parser.add("--judge LAW", f"print a law's verdict and not the result; exit 1 unless it holds: {laws}")
    parser.epilog = f"docs/cases.md has the format. A small case: {EXAMPLE}"


def execute(options: argparse.Namespace) -> int:
    name = "standard input" if options.file == "-" else options.file
    content = _piped() if options.file == "-" else read_bytes(Path(options.file))
    with located(name):
        texts = list(case_texts(content))
    if not texts:
        raise InvalidCase(f"{name} holds no case")

    address = address_in(options, may_stand_in=options.judge is None)
    if options.judge is None and address.command is None:
        address = replace(address, timeout=options.timeout or inf)  # A user's own case may be of any size.
    with with_a_backend() as output, address.opened() as backend:
        if options.judge is not None:
            return _judge(options.judge, address, backend, name, texts, output)
        return _answer(backend, name, texts, output)


def _judge(
    law: str, address: Address, backend: Backend, name: str, texts: list[tuple[int, str]], output: TextIO
) -> int:
    from tapelaws.cli.verdicts import judge_named

    judge, status = judge_named(law, backend, address.is_ours), 0
    for line, text in texts:
        with located(f"{name}, line {line}" if len(texts) > 1 else name):
            holds, verdict = judge(parse_case(text))
        print(printable(verdict, keep="\n"), file=output)
        status |= not holds
    return status


def _piped() -> bytes:
    stream = standard_input()
    with located("standard input"):
        return read_stream(stream, limits.MAX_DOCUMENT_BYTES)


def _answer(backend: Backend, name: str, texts: list[tuple[int, str]], output: TextIO) -> int:
    complaints, warn_once = [], cache(partial(warn_of_unknown_names, backend))
    for line, text in texts:
        try:
            case = parse_case(text)
            warn_once()
            answer = encode_result(run_guarded(backend, case))
        except Unavailable:
            raise
        except Refusal as error:
            answer = encode_error(error)
            complaints.append(f"{name}, line {line}: {error}" if len(texts) > 1 else f"{name}: {error}")
        print(json.dumps(answer), file=output)
    if complaints:
        others = f" ({len(complaints)} of {len(texts)} cases have no result)" if len(complaints) > 1 else ""
        output.flush()
        raise InvalidCase(complaints[0] + others)
    return 0
