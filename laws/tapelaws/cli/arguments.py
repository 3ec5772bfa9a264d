"""What the commands' arguments have in common."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from tapelaws.backends import BUILT_IN
from tapelaws.model.refusals import InvalidArgument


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


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        default="cpu",
        metavar="B",
        help=f"{', '.join(BUILT_IN)}, or mutant:NAME for the reference with a fault (default: cpu)",
    )
