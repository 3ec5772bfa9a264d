"""The shard reader as lists: every window of every shard, in order, taken a batch at a time."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tapelaws.model.refusals import InvalidShard
from tapelaws.model.shard_cases import Rows
from tapelaws.shards.layouts import index_of

# The codes are those of `struct`. These facts are stated again here, so that `tapelaws.shards` is checked.
BARE_CODES = {"u16": "H", "u32": "I"}
LLMC_CODES_BY_MAGIC = {20240520: "H", 20240801: "I"}
LLMC_HEADER_BYTES = 1024
MEGATRON_CODES = {1: "B", 2: "b", 3: "h", 4: "i", 5: "q", 8: "H"}
MEGATRON_DTYPE_OFFSET = 17


class Reader:
    def __init__(
        self,
        path: str,
        batch_size: int,
        seq_length: int,
        layout: str,
        wrap: bool,
        vocab_size: int | None,
        start: int = 0,
    ) -> None:
        self.batch_size, self.wrap, self.vocab_size = batch_size, wrap, vocab_size
        files = self.files(Path(path), ".npy" if layout == "npy" else ".bin")
        shards = [self.tokens(file, layout, 0 if number else start) for number, file in enumerate(files)]
        self.windows = self.cut(shards, seq_length + 1)
        if not self.windows:
            raise InvalidShard(f"{path}: no shard is as long as one window of {seq_length + 1} tokens")
        self.next_window = self.epochs_completed = 0

    def files(self, path: Path, suffix: str) -> list[Path]:
        if not path.is_dir():
            return [path]
        named = (file for file in path.iterdir() if file.suffix.lower() == suffix and file.name[0] != ".")
        return sorted(file for file in named if not file.is_dir())

    def tokens(self, file: Path, layout: str, start: int) -> list[int]:
        try:
            if layout == "npy":
                return self.npy_tokens(file, start)
            code, header = self.encoding(file, layout)
            content = self.read(file, header + start * struct.calcsize("<" + code))
            return [token for [token] in struct.iter_unpack("<" + code, content)]
        except (struct.error, LookupError, ValueError, EOFError):
            raise InvalidShard(f"{file} does not hold whole tokens in the layout {layout}") from None

    def npy_tokens(self, file: Path, start: int) -> list[int]:
        """The map serves only for the header: touching one whose file has shrunk kills the process."""
        header = np.load(file, mmap_mode="r")
        if not header.flags.c_contiguous:
            return [int(token) for token in np.load(file).ravel()[start:]]
        count = max(header.size - start, 0)
        content = self.read(file, header.offset + start * header.itemsize, count * header.itemsize)
        return [int(token) for token in np.frombuffer(content, header.dtype, count)]

    def encoding(self, file: Path, layout: str) -> tuple[str, int]:
        """The code of one token, and how many bytes come before the first."""
        if layout == "llmc":
            magic = int.from_bytes(self.read(file, 0, 4), "little")
            return LLMC_CODES_BY_MAGIC[magic], LLMC_HEADER_BYTES
        if layout == "megatron":
            [dtype] = self.read(index_of(file), MEGATRON_DTYPE_OFFSET, 1)
            return MEGATRON_CODES[dtype], 0
        return BARE_CODES[layout], 0

    def read(self, file: Path, offset: int, size: int = -1) -> bytes:
        with file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)

    def cut(self, shards: list[list[int]], size: int) -> Rows:
        """Windows do not overlap and never span shards, so each shard's tail is dropped."""
        return [
            shard[start : start + size] for shard in shards for start in range(0, len(shard) - size + 1, size)
        ]

    @property
    def position(self) -> tuple[int, int]:
        return self.next_window, self.epochs_completed

    def seek(self, position: tuple[int, int]) -> None:
        self.next_window, self.epochs_completed = position

    def start_again(self) -> None:
        self.next_window, self.epochs_completed = 0, self.epochs_completed + 1

    def rows(self) -> Rows:
        rows: Rows = []
        while len(rows) < self.batch_size and (self.wrap or self.next_window < len(self.windows)):
            if self.next_window == len(self.windows):
                self.start_again()
            rows.append(self.windows[self.next_window])
            self.next_window += 1
        return rows

    def __iter__(self) -> Iterator[tuple[Rows, Rows]]:
        while rows := self.rows():
            if any(token < 0 or token >= (self.vocab_size or 2**63) for row in rows for token in row):
                raise InvalidShard("an id is outside the vocabulary")
            yield [row[:-1] for row in rows], [row[1:] for row in rows]
