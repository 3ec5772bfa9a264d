"""Whole-file reads and atomic writes, with errors that name the file."""

import codecs
import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tapelaws.model.refusals import FileError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    """However it was saved, the same text comes back."""
    content = read_bytes(path)
    # UTF-32's mark begins with UTF-16's, so it is looked for first.
    marks = {
        "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
        "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    }
    try:
        text = content.decode(next((name for name in marks if content.startswith(marks[name])), "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 or UTF-16 text (byte {error.start})") from None
    return text.replace("\r\n", "\n")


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


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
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
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sync_folder(folder.absolute().parent)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise FileError(f"cannot write in {folder}: {cause}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(f"another run is using {folder}") from None
        except OSError:
            pass  # Some network file systems cannot lock a folder.
        yield
    finally:
        os.close(descriptor)


def remove_drafts(folder: Path) -> None:
    """Those that a process left when it died in `write_atomically`. Call this only while holding the
    folder."""
    for path in folder.glob("." + "[0-9a-f]" * 16 + ".tmp"):
        remove(path)
