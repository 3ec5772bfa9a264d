"""Whole-file reads and atomic writes, with errors that name the file."""

import errno
import io
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from tapelaws.model import limits
from tapelaws.model.refusals import FileError, InvalidArgument, located

_CHUNK_BYTES = 1 << 20
_DRAFT_DIGITS = 16
LOCK = ".lock"
_CANNOT_LOCK = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    if "\0" in str(path):
        raise FileError(f"cannot read {path}: no file can have that name")
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise FileError(f"cannot read {error.filename or path}: {error.strerror}") from None


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """The limit is that of a document, unless another is given."""
    most = limit or limits.MAX_DOCUMENT_BYTES
    with reading(path) as stream, located(str(path)):
        require_size(os.fstat(stream.fileno()).st_size, most)
        return read_stream(stream, most)


def read_stream(stream: IO[bytes], limit: int) -> bytes:
    """A pipe or a device has no size to go by, and may never end."""
    content = io.BytesIO()
    copy_until(stream, content, limits.readable(limit) + 1)
    require_size(content.tell(), limit)
    return content.getvalue()


def copy_until(stream: IO[bytes] | io.BufferedIOBase, content: io.BytesIO, size: int) -> bool:
    """Whether `content` has reached `size`. It grows only by what the stream really holds."""
    while content.tell() < size:
        if not content.write(stream.read(min(size - content.tell(), _CHUNK_BYTES))):
            return False
    return True


def require_size(size: int, limit: int) -> None:
    if size > limits.readable(limit):
        raise FileError(f"it is larger than the limit of {limits.in_units(limits.readable(limit))}")


def read_text(path: Path, limit: int | None = None) -> str:
    content = read_bytes(path, limit)
    with located(str(path)):
        return decode_text(content)


def decode_text(content: bytes) -> str:
    """However it was saved, the same text comes back. A lone CR ends a line only where no LF does."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise FileError(f"not UTF-8 or UTF-16 text (byte {error.start}); save it as UTF-8") from None
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def write_atomically(path: Path, content: bytes) -> None:
    """Whenever the process dies, `path` holds either its old content or all of the new."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # A rename would replace a pipe or a device, not write to it.
        else:
            _replace(Path(os.path.realpath(path, strict=False)), content)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None


def is_there(path: Path) -> bool:
    """Unlike `Path.exists`, this does not raise for a name that is too long or a folder that is closed."""
    return os.path.exists(path)  # noqa: PTH110


def require_writable(path: Path) -> None:
    """Refuse now, and not after a long run, a path that `write_atomically` is sure to refuse."""
    if is_there(path) and path.is_dir():
        raise FileError(f"cannot write {path}: it is a folder")
    if is_there(path) and not path.is_file():
        return
    nearest = next(folder for folder in path.absolute().parents if is_there(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FileError(f"cannot write {path}: {nearest} is not a writable folder")


def require_distinct(paths: Mapping[str, Path]) -> None:
    """By the option that names each."""
    if len({os.path.realpath(path) for path in paths.values()}) < len(paths):
        raise InvalidArgument(f"two of {', '.join(paths)} name the same file")


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(_DRAFT_DIGITS // 2)}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Some file systems cannot sync a folder; the rename is atomic all the same.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def move(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {target}: {error.strerror}") from None
    _sync_folder(target.parent)


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot remove {path}: {error.strerror}") from None
    _sync_folder(path.parent)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Makes `folder` and keeps other runs out of it. The hold ends with the process, however that dies."""
    from filelock import FileLock, Timeout

    held: AbstractContextManager[object] = nullcontext()  # Some network file systems cannot lock.
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sync_folder(folder.absolute().parent)
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise FileError(f"another run is using {folder}") from None
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        if error.errno not in _CANNOT_LOCK:
            raise FileError(f"cannot write in {folder}: {cause}") from None
    with held:
        yield


def remove_drafts(folder: Path) -> None:
    """Those that a process left when it died in `write_atomically`. Call this only while holding the
    folder."""
    for path in folder.glob("." + "[0-9a-f]" * _DRAFT_DIGITS + ".tmp"):
        remove(path)
