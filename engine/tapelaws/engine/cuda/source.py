"""The kernel source, and a cache of what is compiled from it."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from tapelaws.engine import _native
from tapelaws.formats.files import write_atomically
from tapelaws.model.refusals import FileError, Unavailable

MAIN = "kernels.cu"


def kernel_sources() -> dict[str, bytes]:
    folder = Path(__file__).parent.parent / "kernels"
    sources = {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file()}
    if hashlib.sha256(sources["arguments.h"]).hexdigest() != _native.ARGUMENTS_HASH:
        raise Unavailable(
            "kernels/arguments.h has changed since the engine was built; install tapelaws again"
        )
    return sources


def cached_binary(sources: Mapping[str, bytes], recipe: object, build: Callable[[], bytes]) -> bytes:
    """What `build` gives. It is kept for the next process, if there is a cache to keep it."""
    path = _cache_folder() / hashlib.sha256(repr((sorted(sources.items()), recipe)).encode()).hexdigest()
    binary = _read_intact(path)
    if binary is None:
        binary = build()
        with suppress(FileError):
            write_atomically(path, hashlib.sha256(binary).digest() + binary)
    return binary


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tapelaws"  # noqa: PTH111


def _read_intact(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, binary = content[:32], content[32:]
    return binary if hashlib.sha256(binary).digest() == digest else None
