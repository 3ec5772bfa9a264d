"""Where the tokens lie in one file, for each layout. Only headers are read here."""

import os
import struct
import warnings
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tapelaws.formats.files import is_there, reading
from tapelaws.model.refusals import InvalidShard, located

NPY_MAGIC = b"\x93NUMPY"
LLMC_HEADER = 1024
LLMC_FIELDS = struct.Struct("<3i")
LLMC_TOKENS = {20240520: (1, "<u2"), 20240801: (7, "<u4")}
"""The version and the dtype that go with each magic number."""
LLMC_OTHERS = {
    20240522: "an evaluation set",
    20240326: "a model",
    20240803: "a model",
    20240327: "a debug state",
    20240328: "a tokenizer",
    20240527: "a training state",
}
MEGATRON_MAGIC = b"MMIDIDX\0\0"
MEGATRON_HEADER = struct.Struct("<9sQBQQ")
MEGATRON_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
LENGTHS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Shard:
    path: Path
    layout: str
    dtype: np.dtype[Any]
    offset: int
    tokens: int
    stamp: tuple[int, int]
    """The file's size and time of last change, as they were when it was described."""


def stamp_of(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def describe(path: Path, layout: str | None) -> Shard | None:
    """Without a layout, the one that the bytes prove; None for bare tokens, whose width nothing proves."""
    if is_there(path) and not path.is_file():
        raise InvalidShard(f"{path} is not a plain file, so it cannot be read as a shard")
    with reading(path) as file, located(str(path)):
        stamp, start = stamp_of(file), file.read(len(NPY_MAGIC))
        file.seek(0)
        proven = _proven_layout(path, start)
        if layout == "u32":
            _refuse_other_llmc_files(int.from_bytes(start[:4], "little"))
        if layout is None:
            return _tokens_in(path, proven, file, stamp) if proven else None
        # Bare tokens can begin with any bytes, so only a whole header that fits overrules the caller.
        if proven and proven != layout and _fits(path, proven, file, stamp):
            raise InvalidShard(f"it has the header of the layout {proven}, and not {layout}")
        return _tokens_in(path, layout, file, stamp)


def index_of(path: Path) -> Path:
    """Where Megatron's index of this shard is, or would be."""
    capitals = path.with_suffix(".IDX")
    return capitals if is_there(capitals) else path.with_suffix(".idx")


def _proven_layout(path: Path, start: bytes) -> str | None:
    if start.startswith(NPY_MAGIC):
        return "npy"
    if is_there(index := index_of(path)) and index.is_file():
        with index.open("rb") as file:
            if file.read(len(MEGATRON_MAGIC)) == MEGATRON_MAGIC:
                return "megatron"
    magic = int.from_bytes(start[:4], "little")
    return "llmc" if magic in LLMC_TOKENS or magic in LLMC_OTHERS else None


def _fits(path: Path, layout: str, file: IO[bytes], stamp: tuple[int, int]) -> bool:
    try:
        _tokens_in(path, layout, file, stamp)
    except InvalidShard:
        return False
    finally:
        file.seek(0)
    return True


def _tokens_in(path: Path, layout: str, file: IO[bytes], stamp: tuple[int, int]) -> Shard:
    size, _ = stamp
    if layout in ("u16", "u32"):
        dtype = np.dtype("<u2" if layout == "u16" else "<u4")
        if size % dtype.itemsize:
            raise InvalidShard(f"its {size} bytes are no whole number of {layout} tokens")
        return Shard(path, layout, dtype, 0, size // dtype.itemsize, stamp)
    match layout:
        case "npy":
            dtype, offset, tokens = _npy(file)
        case "llmc":
            dtype, offset, tokens = _llmc(file)
        case _:
            dtype, offset, tokens = _megatron(path)
    expected = offset + tokens * dtype.itemsize
    if tokens < 0 or size != expected:
        raise InvalidShard(f"as {layout} it declares {tokens} tokens, or {expected} bytes, but it has {size}")
    return Shard(path, layout, dtype, offset, tokens, stamp)


def _npy(file: IO[bytes]) -> tuple[np.dtype[Any], int, int]:
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # It warns of headers that it can read all the same.
            shape, fortran_order, dtype = read_header(file)
    except Exception as error:  # NumPy parses the header as Python, which can fail in many ways.
        raise InvalidShard(f"its .npy header cannot be read: {str(error)[:200]}") from None
    if dtype.kind not in "iu":
        raise InvalidShard(f"it holds {dtype.name}, and tokens are integers")
    if min(shape, default=0) < 0:
        raise InvalidShard(f"its shape {list(shape)} has a negative extent")
    if fortran_order and sum(extent > 1 for extent in shape) > 1:
        raise InvalidShard("its rows are not contiguous; save it in C order")
    return dtype, file.tell(), prod(shape)


def _refuse_other_llmc_files(magic: int) -> None:
    if magic in LLMC_OTHERS:
        raise InvalidShard(f"it is {LLMC_OTHERS[magic]} of llm.c, and holds no tokens")


def _llmc(file: IO[bytes]) -> tuple[np.dtype[Any], int, int]:
    magic, version, tokens = LLMC_FIELDS.unpack(file.read(LLMC_FIELDS.size).ljust(LLMC_FIELDS.size, b"\0"))
    _refuse_other_llmc_files(magic)
    if magic not in LLMC_TOKENS or version != LLMC_TOKENS[magic][0]:
        raise InvalidShard("it does not have the header of llm.c's token files")
    return np.dtype(LLMC_TOKENS[magic][1]), LLMC_HEADER, tokens


def _megatron(path: Path) -> tuple[np.dtype[Any], int, int]:
    index = index_of(path)
    with index.open("rb") as file:
        header = file.read(MEGATRON_HEADER.size).ljust(MEGATRON_HEADER.size, b"\xff")
    magic, version, code, sequences, documents = MEGATRON_HEADER.unpack(header)
    if (magic, version) != (MEGATRON_MAGIC, 1) or code not in MEGATRON_DTYPES:
        raise InvalidShard(f"{index.name} is not a Megatron index of version 1 with integer tokens")
    # A sequence has a length and an offset, and in a multimodal index one byte more.
    plain_size = MEGATRON_HEADER.size + (4 + 8) * sequences + 8 * documents
    if index.stat().st_size not in (plain_size, plain_size + sequences):
        raise InvalidShard(f"{index.name} does not have the size that its {sequences} sequences need")
    return np.dtype(MEGATRON_DTYPES[code]), 0, _total_length(index, sequences)


def _total_length(index: Path, sequences: int) -> int:
    total = 0
    with index.open("rb") as file:
        file.seek(MEGATRON_HEADER.size)
        for first in range(0, sequences, LENGTHS_AT_ONCE):
            lengths = np.empty(min(LENGTHS_AT_ONCE, sequences - first), "<i4")
            if file.readinto(lengths.data) != lengths.nbytes:
                raise InvalidShard(f"{index.name} has become shorter since it was opened")
            total += int(lengths.sum(dtype=np.int64))
    return total
