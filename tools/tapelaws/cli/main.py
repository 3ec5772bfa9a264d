"""Parses the command line, and turns every error into one line and exit status 2."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import version

from tapelaws.backends.importing import load_extensions
from tapelaws.cli import (
    bench,
    certify,
    check,
    export,
    hunt,
    laws,
    run,
    scoreboard,
    serve,
    shards,
    state,
    train,
    tune,
)
from tapelaws.cli.arguments import Parser
from tapelaws.cli.sessions import Terminated, no_interrupt_lost, printable
from tapelaws.model.refusals import FileError, Refusal, our_own_code

COMMANDS = (check, certify, export, scoreboard, laws, run, serve, hunt, train, tune, bench, shards, state)
_BROKEN_PIPE = 141
"""As after SIGPIPE, which Windows lacks."""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="tapelaws",
        description="Executable laws for reverse-mode autodiff and optimizers, checked bit for bit.",
        epilog="Exit status: 0 all held; 1 a law or a level failed; 2 the command could not do its job.",
    )
    parser.add_argument("--version", action="version", version=f"tapelaws {version('tapelaws')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        name = command.__name__.rpartition(".")[2]
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(execute=command.execute)
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    try:
        if sys.stdout is None:
            raise FileError("standard output is closed")
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # A path need not fit the locale's encoding.
        options = parser.parse_args(arguments)
        # Python's own status for an uncaught exception is 1, which would say that the backend has failed.
        with no_interrupt_lost(), our_own_code(OSError):
            with redirect_stdout(sys.stderr):  # What a user's file prints must not pass for our results.
                load_extensions(getattr(options, "load", ()))
            status: int = options.execute(options)
        sys.stdout.flush()
    except (Refusal, MemoryError) as error:
        return _complain(str(error) or "out of memory", 2)
    except Terminated:
        return _complain("terminated", 128 + signal.SIGTERM)
    except KeyboardInterrupt:
        return _complain("interrupted", 128 + signal.SIGINT)
    except OSError as error:
        # Point standard output at nothing, or the interpreter fails again as it flushes that on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE if isinstance(error, BrokenPipeError) else _complain(str(error), 2)
    return status


def _complain(message: str, status: int) -> int:
    print(f"tapelaws: {printable(message)}", file=sys.stderr)
    return status
