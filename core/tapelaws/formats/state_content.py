"""Reads a state file's content, gzipped or not, and only as far as it declares itself.

A few megabytes of gzip can unpack to gigabytes, and a stream may never end.
"""

import gzip
import io
import zlib
from typing import IO

from tapelaws.formats import tlos
from tapelaws.formats.files import copy_until, require_size
from tapelaws.model import limits
from tapelaws.model.refusals import InvalidState, OutOfMemory

FIRST_BYTES = 16 << 20
_GZIP = b"\x1f\x8b\x08"


def read_content(stream: IO[bytes], legacy_kind: str | None = None) -> bytes:
    """All of it, or else enough to show that it is no state."""
    content = io.BytesIO()
    copy_until(stream, content, len(_GZIP))
    if content.getvalue() != _GZIP:
        return _as_declared(stream, content, legacy_kind)
    copy_until(stream, content, limits.readable(limits.MAX_BULK_BYTES) + 1)
    require_size(content.tell(), limits.MAX_BULK_BYTES)
    content.seek(0)
    try:
        with gzip.GzipFile(fileobj=content) as unzipped:
            return _as_declared(unzipped, io.BytesIO(), legacy_kind)
    except MemoryError:
        raise OutOfMemory("its gzip data unpacks to more than the memory holds") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidState(f"its gzip data is truncated or damaged: {error}") from None


def _as_declared(stream: IO[bytes] | gzip.GzipFile, content: io.BytesIO, legacy_kind: str | None) -> bytes:
    wanted, most = FIRST_BYTES, limits.readable(limits.MAX_BULK_BYTES)
    while copy_until(stream, content, wanted):
        if (declared := tlos.declared_size(content.getvalue(), legacy_kind)) < wanted:
            break
        if declared > most:
            raise InvalidState(
                f"it declares {limits.in_units(declared)} or more, and the limit is {limits.in_units(most)}"
            )
        # At least doubled, so that the start is not parsed again for every tensor.
        wanted = max(declared, min(2 * wanted, most)) + 1
    return content.getvalue()
