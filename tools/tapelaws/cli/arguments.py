"""What the commands' arguments have in common."""

import argparse
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, NoReturn

from tapelaws.backends import BUILT_IN, FRAMEWORKS, has_engine, isolated, pipe
from tapelaws.backends.opening import Address
from tapelaws.model.refusals import FileError, InvalidArgument, no_such
from tapelaws.model.shard_cases import LAYOUTS

_USUAL_TIMEOUTS = f"{pipe.TIMEOUT_SECONDS} for CMD, and {isolated.TIMEOUT_SECONDS} for a backend in Python"


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would stop working when a new flag shares its prefix.
        super().__init__(allow_abbrev=False, **settings)

    def add(self, usage: str, meaning: str, read: Any = None, default: Any = None, **settings: Any) -> None:
        """`usage` is like `--steps N`, `--list` or `file FILE`. With a list for a default, it repeats."""
        name, _, metavar = usage.partition(" ")
        if isinstance(default, list):
            meaning, settings["action"] = f"{meaning}; may be repeated", "append"
        elif default is not None:
            meaning += f" (default: {default})"
        if metavar or "choices" in settings:
            self.add_argument(
                name, help=meaning, metavar=metavar or None, type=read, default=default, **settings
            )
        else:
            self.add_argument(name, help=meaning, action="store_true")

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


def add_backend(parser: Parser, any_kind: bool = False, may_stand_in: bool = False) -> None:
    names = ", ".join([*BUILT_IN, *("module:attr", "path.py:attr", *FRAMEWORKS) * any_kind])
    meaning = f"{names}, or mutant:NAME for the reference with a fault"
    if may_stand_in:
        parser.add("--backend B", f"{meaning} (default: cpu, or reference if the engine is not installed)")
    else:
        parser.add("--backend B", meaning, default="cpu")


def add_shards(parser: Parser, meaning: str) -> None:
    parser.add("shards SHARDS", f"{meaning} (default: a built-in text)", Path, nargs="?")
    add_layout(parser)


def add_layout(parser: Parser) -> None:
    parser.add("--layout", "of the shards, where their bytes do not show it", choices=LAYOUTS)


def add_command(parser: Parser) -> None:
    parser.add("--command CMD", "a shell command that starts a backend on the pipe")


def add_timeout(parser: Parser, default: str) -> None:
    meaning = f"seconds for the backend to answer a case; three times that to start (default: {default})"
    parser.add("--timeout S", meaning, above_zero)


def add_load(parser: Parser) -> None:
    parser.add(
        "--load MODULE", "first import this module or .py file, which may add ops and laws", default=[]
    )


def add_isolation(parser: Parser, default_timeout: str = _USUAL_TIMEOUTS) -> None:
    add_load(parser)
    add_timeout(parser, default_timeout)
    parser.add("--in-process", "run a Python backend in this process, for a debugger; no timeout applies")


def address_in(options: argparse.Namespace, may_stand_in: bool = False) -> Address:
    """`--backend` has a default, which gives way to a command. The reference has the engine's bits, so it may
    stand in where a result is asked for, but not for a verdict."""
    command, name = getattr(options, "command", None), "cpu" if options.backend is None else options.backend
    if command and name == "cpu":
        name = None
    elif may_stand_in and options.backend is None and not has_engine():
        print("tapelaws: using the reference, since the engine is not installed", file=sys.stderr)
        name = "reference"
    dtypes = tuple(getattr(options, "dtype", ()))
    return Address(name, command, options.timeout, options.in_process, tuple(options.load), dtypes)


def add_amounts(parser: Parser, size: str) -> None:
    parser.add("--scale X", "this many times the usual cases", above_zero, 1)
    sizes = "small leaves out the axes past 65,536, and huge adds tensors of over 2^24 elements"
    parser.add("--size S", sizes, None, size, choices=("small", "large", "huge"))


def add_law_options(parser: Parser, example: str) -> None:
    parser.add("--law GLOB", f"only laws like '{example}'", default=[])
    parser.add("--seed N", "repeat the run that printed this seed (default: a new one)", int)
    parser.add("--failures DIR", "where failing cases are saved", folder, Path("failures"))
    parser.add("--json F", "write a JSON report", Path)
    parser.add("--junit F", "write a JUnit XML report", Path)
    parser.add("--corpus DIR", "first replay what `tapelaws hunt --out DIR` has found", folder)
    add_workers(parser)


def add_workers(parser: Parser) -> None:
    parser.add("--jobs N", "work in N processes; the results are the same", positive)
    parser.add("--scheduler ADDRESS", "work on this Dask cluster")
