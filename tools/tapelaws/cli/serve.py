"""Put a backend on the pipe: read a JSON line, and write a JSON line."""

import argparse
from dataclasses import replace
from math import inf

from tapelaws.cli.arguments import Parser, add_backend, add_isolation, address_in, standard_input
from tapelaws.cli.sessions import with_a_backend


def add_arguments(parser: Parser) -> None:
    add_backend(parser, any_kind=True, may_stand_in=True)
    add_isolation(parser, default_timeout="none")
    parser.epilog = """Send {"kind": "hello"}, or a case as `tapelaws run --help` shows one."""


def execute(options: argparse.Namespace) -> int:
    from tapelaws.backends.serving import answer_line, request_lines, served

    address = replace(address_in(options, may_stand_in=True), timeout=options.timeout or inf)
    with with_a_backend() as output, address.opened() as backend:
        for answer in served(backend, request_lines(standard_input())):
            print(answer_line(answer), file=output, flush=True)
    return 0
