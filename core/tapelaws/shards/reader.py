"""Cuts shards into windows, reading a stretch of one shard at a time."""

import os
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tapelaws.formats.files import reading
from tapelaws.model import limits
from tapelaws.model.ranges import count
from tapelaws.model.refusals import InvalidArgument, InvalidShard
from tapelaws.model.tensors import Array
from tapelaws.shards.batches import LMBatch
from tapelaws.shards.corpus import open_corpus
from tapelaws.shards.layouts import Shard, stamp_of

# Enough to pay for opening the file. Larger reads are no faster.
READ_BYTES = 4 << 20


class Position(NamedTuple):
    """The next window starts at this token of this shard, unless too few are left there."""

    shard: int = 0
    token: int = 0
    epochs: int = 0


class ShardReader:
    """Yields batches of windows of `seq_length + 1` tokens, which do not overlap and never span shards."""

    _row: int
    """The next of the windows `_rows`, which begin at token `_first` of shard number `_shard`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        batch_size: int,
        seq_length: int,
        *,
        layout: str | None = None,
        wrap: bool = False,
        vocab_size: int | None = None,
    ) -> None:
        self._batch_size, self._wrap = count("batch_size", batch_size, least=1), wrap
        self._window = count("seq_length", seq_length, least=1) + 1
        corpus = open_corpus(Path(path).absolute(), layout)
        self._shards = corpus.shards
        self._vocab_size = (
            corpus.vocab_size if vocab_size is None else count("vocab_size", vocab_size, least=1)
        )
        if (longest := max(shard.tokens for shard in self._shards)) < self._window:
            raise InvalidShard(
                f"{path}: no shard is as long as one window of {self._window} tokens; "
                f"the longest has {longest}"
            )
        if wrap:  # A batch is then as large as asked, however few tokens there are.
            limits.require_memory("a batch", self._batch_size * self._window * np.dtype(np.int64).itemsize)
        self._needs_check = self._vocab_size is not None or not all(_never_negative(s) for s in self._shards)
        self._epochs = 0
        self._leave(0, 0)

    @property
    def epochs_completed(self) -> int:
        """It rises when a read goes past the end and wraps around, and not before."""
        return self._epochs

    @property
    def position(self) -> Position:
        return Position(self._shard, self._first + self._row * self._window, self._epochs)

    def seek(self, position: Position | tuple[int, int, int]) -> None:
        if not isinstance(position, tuple | list) or len(position) != len(Position._fields):
            raise InvalidArgument(f"a position is three integers, not {position!r}")
        shard, token, epochs = (
            count(name, value) for name, value in zip(Position._fields, position, strict=True)
        )
        if shard >= len(self._shards) or token > self._shards[shard].tokens:
            raise InvalidArgument(f"these shards have no token {token} in shard {shard}")
        self._leave(shard, token)
        self._epochs = epochs

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> LMBatch:
        start, end = self._row, self._row + self._batch_size
        if end <= len(self._rows):
            rows = self._checked(start, end)
            self._row = end
        else:
            rows = self._across_reads()
        # This passes over the NamedTuple's constructor, which is written in Python.
        return tuple.__new__(LMBatch, (rows[:, :-1], rows[:, 1:]))

    def _across_reads(self) -> Array:
        """If this fails, the position stays, so that no window is lost."""
        before, parts, wanted = self.position, [], self._batch_size
        try:
            while wanted and (self._row < len(self._rows) or self._read_next(wanted)):
                end = min(self._row + wanted, len(self._rows))
                parts.append(self._checked(self._row, end))
                wanted, self._row = wanted - (end - self._row), end
        except BaseException:
            self.seek(before)
            raise
        if not parts:
            raise StopIteration
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _checked(self, start: int, end: int) -> Array:
        rows = self._rows[start:end].astype(np.int64)
        # Seen as unsigned, a negative id is huge.
        if self._needs_check and rows.view(np.uint64).max() >= (limit := self._vocab_size or 2**63):
            element = int(np.argmax(rows.view(np.uint64) >= limit))
            bound = f"a vocabulary of {self._vocab_size}" if self._vocab_size else "any vocabulary"
            raise InvalidShard(
                f"{self._shards[self._shard].path}: token {self._first + start * self._window + element} "
                f"is {self._rows[start:end].flat[element]}, which is outside {bound}"
            )
        return rows

    def _leave(self, shard: int, token: int) -> None:
        """Drop the windows that were read, and stand at this token."""
        self._shard, self._first, self._row = shard, token, 0
        self._rows: Array = np.empty((0, self._window), np.int64)

    def _read_next(self, wanted: int) -> bool:
        """Read the windows that this batch still wants, and whole batches after them. False at the end."""
        index, token, epochs = self.position
        while self._shards[index].tokens - token < self._window:
            index, token = index + 1, 0
            if index == len(self._shards):
                if not self._wrap:
                    return False
                index, epochs = 0, epochs + 1
        shard = self._shards[index]
        left = (shard.tokens - token) // self._window
        # Reads start small after a seek and then grow, so that a reader that jumps about wastes little.
        most = min(max(wanted, 4 * len(self._rows)), READ_BYTES // shard.dtype.itemsize // self._window + 1)
        windows = min(left, most if most < wanted else most - (most - wanted) % self._batch_size)
        self._leave(index, token)
        self._rows = _read(shard, token, windows * self._window).reshape(windows, -1)
        self._epochs = epochs
        return True


def _never_negative(shard: Shard) -> bool:
    return bool(np.can_cast(shard.dtype, np.uint32))


def _read(shard: Shard, token: int, tokens: int) -> Array:
    """A memory map would save a copy, but reading one whose file has shrunk kills the process with SIGBUS."""
    ids = np.empty(tokens, shard.dtype)
    with reading(shard.path) as file:
        file.seek(shard.offset + token * shard.dtype.itemsize)
        is_whole = file.readinto(ids.view(np.uint8)) == ids.nbytes  # type: ignore[attr-defined]
        stamp = stamp_of(file)  # After the read, so that it shows a change during the read too.
    if not is_whole or stamp[0] < shard.stamp[0]:
        raise InvalidShard(f"{shard.path} has become shorter since it was opened")
    if stamp != shard.stamp:
        raise InvalidShard(f"{shard.path} has been modified since it was opened")
    return ids
