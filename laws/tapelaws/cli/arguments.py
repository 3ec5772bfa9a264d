"""What the commands' arguments have in common."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from tapelaws.backends import BUILT_IN, FRAMEWORKS
from tapelaws.backends.pipe import TIMEOUT_SECONDS
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.shard_cases import LAYOUTS


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would stop working when a new flag shares its prefix.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InvalidArgument(f"{message} (see {self.prog} --help)")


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
    others = f", module:attr, {', '.join(FRAMEWORKS)}" * any_kind
    parser.add_argument(
        "--backend",
        default="cpu",
        metavar="B",
        help=f"{', '.join(BUILT_IN)}{others}, or mutant:NAME for the reference with a fault (default: cpu)",
    )


def add_layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layout", choices=LAYOUTS, help="of the shards, where their bytes do not show it")


def add_command(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--command", metavar="CMD", help="a shell command that starts a backend on the pipe")
    add(
        "--timeout",
        type=above_zero,
        default=TIMEOUT_SECONDS,
        metavar="S",
        help=f"seconds that it may take for a case; three times that to start (default: {TIMEOUT_SECONDS})",
    )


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
