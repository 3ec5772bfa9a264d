"""Little-endian fields and optional tensors, read so that no stated length is trusted."""

import struct
from math import prod
from typing import Any

import numpy as np

from tapelaws.model import limits, shapes
from tapelaws.model.refusals import InvalidState, Refusal
from tapelaws.model.tensors import Slot, numpy_dtype

# In the order of their codes, from 1.
TENSOR_DTYPES = ("float16", "bfloat16", "float32", "float64", "int32", "int64")


def pack(layout: str, *fields: object) -> bytes:
    return struct.pack("<" + layout, *fields)


def size_of(layout: str) -> int:
    return struct.calcsize("<" + layout)


def tensor_parts(tensor: Slot) -> list[bytes | memoryview]:
    if tensor is None:
        return [b"\0"]
    dtype = tensor.dtype.newbyteorder("<")
    head = pack(
        f"BI{tensor.ndim}qBQ",
        1,
        tensor.ndim,
        *tensor.shape,
        TENSOR_DTYPES.index(dtype.name) + 1,
        tensor.nbytes,
    )
    return [head, np.ascontiguousarray(tensor, dtype).reshape(-1).view(np.uint8).data]


class Reader:
    def __init__(self, content: bytes) -> None:
        self._content = memoryview(content)
        self._position = 0
        self.reach = 0
        """How far it has read, or has tried to."""

    def _left(self) -> int:
        return len(self._content) - self._position

    def require_entries(self, count: int, each: int, what: str) -> None:
        """`each` is the fewest bytes that an entry takes."""
        if count > limits.MAX_ENTRIES:
            raise InvalidState(
                f"it declares {count} {what}, and the limit is {limits.MAX_ENTRIES:,}: it may be damaged"
            )
        self._require_room(count * each, f"{count} {what}")

    def _require_room(self, size: int, what: str) -> None:
        self.reach = max(self.reach, self._position + size)
        if size > self._left():
            raise InvalidState(
                f"it declares {what}, which the {self._left()} bytes left cannot hold: "
                "it is truncated or damaged"
            )

    def require_end(self) -> None:
        if self._left():
            raise InvalidState(f"trailing bytes follow the {self._position} bytes of the state")

    def _take(self, size: int, what: str) -> memoryview:
        self.reach = max(self.reach, self._position + size)
        if size > self._left():
            raise InvalidState(f"truncated: it ends after {len(self._content)} bytes, inside {what}")
        self._position += size
        return self._content[self._position - size : self._position]

    def unpack(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self._take(size_of(layout), what))

    def tensor(self, what: str) -> Slot:
        """A view of the content, which nothing is allocated for."""
        if not self.unpack("B", what)[0]:
            return None
        [rank] = self.unpack("I", what)
        if rank > shapes.MAX_RANK:
            raise InvalidState(f"it declares {rank} axes for {what}, and the limit is {shapes.MAX_RANK}")
        shape = self.unpack(f"{rank}q", what)
        code, size = self.unpack("BQ", what)
        if not 1 <= code <= len(TENSOR_DTYPES):
            raise InvalidState(f"{what} has the unknown dtype code {code}")
        try:
            shapes.allowed(shape)
        except Refusal as error:
            raise InvalidState(f"{what}: {error}") from None
        dtype = numpy_dtype(TENSOR_DTYPES[code - 1])
        if size != prod(shape) * dtype.itemsize:
            raise InvalidState(f"{what} has {size} bytes, which do not fit its shape {list(shape)}")
        self._require_room(size, f"{size} bytes for {what}")
        return np.frombuffer(self._take(size, what), dtype).reshape(shape)
