"""Temporary files for the cases that need some."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tapelaws.model.refusals import FileError, Unavailable


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with blaming_the_machine():
        folder = tempfile.TemporaryDirectory()
    with folder:
        yield Path(folder.name)


@contextmanager
def blaming_the_machine() -> Iterator[None]:
    """Or a full disk would pass for a fault of the backend."""
    try:
        yield
    except (OSError, FileError) as error:
        raise Unavailable(f"cannot write temporary files ({error}); TMPDIR chooses their place") from None
