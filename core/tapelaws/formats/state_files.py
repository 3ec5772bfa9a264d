"""State in files and streams. An FDLO file and its extras change together, wherever the process dies.

A save writes `F.extras.new`, then replaces `F`, then renames `F.extras.new` to `F.extras`. Extras name the
content that they belong to, so a reader prefers the pending ones exactly when `F` has been replaced.
"""

import gzip
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

from tapelaws.formats import extras, fdlo, tlos
from tapelaws.formats.files import is_there, move, read_bytes, read_stream, reading, remove, write_atomically
from tapelaws.formats.state_content import read_content
from tapelaws.model import limits
from tapelaws.model.refusals import FileError, InvalidArgument, InvalidState, located
from tapelaws.model.states import State

Place: TypeAlias = str | os.PathLike[str] | IO[bytes]


def save(state: State, target: Place, extras_stream: IO[bytes] | None = None) -> None:
    main, more = extras.encode(state)
    if path := _path_of(target, extras_stream):
        _commit(path, main, more)
        return
    if more is not None and extras_stream is None:
        lacking = " or ".join(extras.what_fdlo_lacks(state))
        raise InvalidArgument(
            f"FDLO cannot hold {lacking}; save to a path, or give a second stream as `extras`"
        )
    with _using_streams("write"):
        _write_all(target, main)
        if more is not None:
            _write_all(extras_stream, more)


def load(source: Place, extras_stream: IO[bytes] | None = None, kind_wanted: str | None = None) -> State:
    if path := _path_of(source, extras_stream):
        main = _content_of(path)
        with naming(source):
            beside = _pending_for(path, main) or _read_if_there(_extras_of(path))
            return extras.decode(main, beside, _argument(path), kind_wanted)
    with _using_streams("read"):
        main = read_content(cast("IO[bytes]", source))
        more = read_stream(extras_stream, limits.MAX_BULK_BYTES) if extras_stream else None
    return extras.decode(main, more or None, "FILE", kind_wanted)


def migrate(source: Path, target: Path, kind: str) -> State:
    """`target` may be `source`."""
    content = _content_of(source, kind)
    with naming(source):
        if content.startswith(tlos.MAGIC):
            raise InvalidState("it has the TLOS header, so there is nothing to migrate")
        state = fdlo.decode_legacy(content, kind)
    save(state, target)
    return state


def naming(place: Place) -> AbstractContextManager[None]:
    """Puts the file's name before any error. A stream has none."""
    return located(os.fspath(place)) if isinstance(place, str | os.PathLike) else nullcontext()


def _commit(path: Path, main: bytes, more: bytes | None) -> None:
    content = gzip.compress(main, mtime=0) if path.suffix.lower() == ".gz" else main
    if is_there(path) and not path.is_file():
        if more is not None:
            raise FileError(f"cannot write {path}: this state needs a plain file, with its extras beside it")
    elif is_there(_pending_of(path)):
        _finish_earlier_save(path)
    if more is None and not is_there(_extras_of(path)):
        write_atomically(path, content)
        return
    write_atomically(_pending_of(path), more or extras.nothing_more(main))
    write_atomically(path, content)
    _promote(path, keep=more is not None)


def _finish_earlier_save(path: Path) -> None:
    """Its pending extras may be the only ones that fit `path`, so they must not be overwritten."""
    try:
        pending = _pending_for(path, _content_of(path)) if is_there(path) else None
    except InvalidState:
        pending = None
    if pending:
        _promote(path, keep=not extras.Extras(pending).are_empty())
    else:
        remove(_pending_of(path))


def _promote(path: Path, keep: bool) -> None:
    if keep:
        move(_pending_of(path), _extras_of(path))
    else:
        remove(_extras_of(path))
        remove(_pending_of(path))


def _extras_of(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}.extras")


def _pending_of(path: Path) -> Path:
    return Path(f"{_extras_of(path)}.new")


def _pending_for(path: Path, main: bytes) -> bytes | None:
    pending = _read_if_there(_pending_of(path))
    return pending if pending and extras.Extras(pending).belongs_to(main) else None


def _read_if_there(path: Path) -> bytes | None:
    return read_bytes(path, limits.MAX_BULK_BYTES) if is_there(path) else None


def _content_of(path: Path, legacy_kind: str | None = None) -> bytes:
    with reading(path) as stream, naming(path):
        return read_content(stream, legacy_kind)


def _argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _path_of(place: Place, extras_stream: IO[bytes] | None) -> Path | None:
    if not isinstance(place, str | os.PathLike):
        return None
    if extras_stream is not None:
        raise InvalidArgument("`extras` goes with a stream; the extras of a file are kept beside it")
    return Path(place)


@contextmanager
def _using_streams(verb: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError, UnicodeError):
        raise InvalidArgument(f"expected a path, or a binary stream to {verb}") from None
    except (OSError, ValueError) as error:
        raise FileError(f"cannot {verb} the stream: {error}") from None


def _write_all(stream: Any, content: bytes) -> None:
    """A raw stream may take only a part at a time."""
    left = memoryview(content)
    while left:
        left = left[stream.write(left) or len(left) :]
