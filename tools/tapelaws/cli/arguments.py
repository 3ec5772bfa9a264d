"""What the commands' arguments have in common."""

import argparse
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, NoReturn

from tapelaws.backends import BUILT_IN, FRAMEWORKS, isolated, pipe
from tapelaws.backends.opening import Address
from tapelaws.model.refusals import FileError, InvalidArgument, no_such
from tapelaws.model.shard_cases import LAYOUTS

_USUAL_TIMEOUTS = f"{pipe.TIMEOUT_SECONDS} for CMD, and {isolated.TIMEOUT_SECONDS} for a backend in Python"


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would stop working when a new flag shares its prefix.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InvalidArgument(f"{message} (see {self.prog} --help)")

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        """A misspelt flag is named first, since it may be why another is missing."""
        words = list(sys.argv[1:] if args is None else args)
        # What follows the name of a command is that command's to judge.
        own = takewhile(lambda word: word != "--" and (word.startswith("-") or not self._subparsers), words)
        flags = [flag for flag in self._option_string_actions if flag.startswith("--")]
        for flag in (word.partition("=")[0] for word in own):
            if flag.startswith("--") and " " not in flag and flag not in flags:
                self.error(no_such("option", flag, flags))
        return super().parse_known_args(words, namespace)

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            what = str(action.metavar or action.dest).lower()
            self.error(no_such(what, value, map(str, action.choices)))


def standard_input() -> IO[bytes]:
    if sys.stdin is None:
        raise FileError("standard input is closed")
    return sys.stdin.buffer


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def folder(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("expected a folder, not an empty name")
    return Path(text)


def above_zero(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 10**6:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number above 0 and at most a million, not {text!r}")


def add_backend(parser: argparse.ArgumentParser, any_kind: bool = False) -> None:
    others = f", module:attr, path.py:attr, {', '.join(FRAMEWORKS)}" * any_kind
    parser.add_argument(
        "--backend",
        default="cpu",
        metavar="B",
        help=f"{', '.join(BUILT_IN)}{others}, or mutant:NAME for the reference with a fault (default: cpu)",
    )


def add_shards(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "shards", nargs="?", type=Path, metavar="SHARDS", help=f"{meaning} (default: a built-in text)"
    )
    add_layout(parser)


def add_layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layout", choices=LAYOUTS, help="of the shards, where their bytes do not show it")


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--command", metavar="CMD", help="a shell command that starts a backend on the pipe")


def add_timeout(parser: argparse.ArgumentParser, default: str = _USUAL_TIMEOUTS) -> None:
    parser.add_argument(
        "--timeout",
        type=above_zero,
        metavar="S",
        help=f"seconds for the backend to answer a case; three times that to start (default: {default})",
    )


def add_load(parser: argparse.ArgumentParser) -> None:
    meaning = "first import this module or .py file, which may add ops and laws; may be repeated"
    parser.add_argument("--load", action="append", default=[], metavar="MODULE", help=meaning)


def add_isolation(parser: argparse.ArgumentParser, default_timeout: str = _USUAL_TIMEOUTS) -> None:
    add_load(parser)
    add_timeout(parser, default_timeout)
    parser.add_argument(
        "--in-process",
        action="store_true",
        help="run a Python backend in this process, for a debugger; no timeout applies",
    )


def address_in(options: argparse.Namespace) -> Address:
    """`--backend` has a default, which gives way to a command."""
    command = getattr(options, "command", None)
    name = None if command and options.backend == "cpu" else options.backend
    return Address(name, command, options.timeout, options.in_process, tuple(options.load))


def add_law_options(parser: argparse.ArgumentParser, example: str) -> None:
    add = parser.add_argument
    add(
        "--law",
        action="append",
        default=[],
        metavar="GLOB",
        help=f"only laws like '{example}'; may be repeated",
    )
    add("--seed", type=int, metavar="N", help="repeat the run that printed this seed (default: a new one)")
    add(
        "--failures",
        type=folder,
        default=Path("failures"),
        metavar="DIR",
        help="where failing cases are saved (default: failures)",
    )
    add("--json", type=Path, metavar="F", help="write a JSON report")
    add("--junit", type=Path, metavar="F", help="write a JUnit XML report")
    add("--corpus", type=folder, metavar="DIR", help="first replay what `tapelaws hunt --out DIR` has found")
    add_workers(parser)


def add_workers(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--jobs", type=positive, metavar="N", help="work in N processes; the results are the same")
    add("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")
