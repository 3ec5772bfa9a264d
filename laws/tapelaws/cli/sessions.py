"""What the commands that run laws do before and after."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tapelaws.formats.files import require_writable
from tapelaws.model.refusals import InvalidArgument

Render = TypeVar("Render")


def reports_to_write(options: argparse.Namespace, **renders: Render) -> list[tuple[Path, Render]]:
    """Each option of that name that was given, with its way to render. Refuses now what would fail later."""
    given = {name: path for name in renders if (path := getattr(options, name))}
    if len({os.path.realpath(path) for path in given.values()}) < len(given):
        raise InvalidArgument(f"two of {', '.join(f'--{name}' for name in given)} name the same file")
    for path in given.values():
        require_writable(path)
    return [(path, renders[name]) for name, path in given.items()]


@contextmanager
def scratch_for_hypothesis() -> Iterator[None]:
    """Or it leaves a folder wherever the command is run."""
    from hypothesis.configuration import set_hypothesis_home_dir

    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def printable(text: str, keep: str = "") -> str:
    """With each character that could steer a terminal spelt out."""
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)
