"""Put a backend on the pipe: read a JSON line, and write a JSON line."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from tapelaws.backends import load
from tapelaws.cli.arguments import add_backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser, any_kind=True)


def execute(options: argparse.Namespace) -> int:
    from tapelaws.backends.pipe import served

    output = sys.stdout
    with redirect_stdout(sys.stderr):  # What a backend prints must not pass for an answer.
        for answer in served(load(options.backend), sys.stdin.buffer):
            print(json.dumps(answer), file=output, flush=True)
    return 0
