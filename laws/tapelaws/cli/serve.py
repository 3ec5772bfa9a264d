"""Put a backend on the pipe: read a JSON line, and write a JSON line."""

import argparse
import sys
from contextlib import redirect_stdout

from tapelaws.backends import load
from tapelaws.cli.arguments import add_backend, standard_input


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser, any_kind=True)
    parser.epilog = """Send {"kind": "hello"}, or a case as `tapelaws run --help` shows one."""


def execute(options: argparse.Namespace) -> int:
    from tapelaws.backends.serving import answer_line, request_lines, served

    output = sys.stdout
    with redirect_stdout(sys.stderr):  # What a backend prints must not pass for an answer.
        for answer in served(load(options.backend), request_lines(standard_input())):
            print(answer_line(answer), file=output, flush=True)
    return 0
