"""Plays a shard case on a reader. Tokens given in the case are first written out, by no reader's code."""

import os
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from tapelaws.drivers.scratch import blaming_the_machine, scratch_folder
from tapelaws.formats import footprints
from tapelaws.model.shard_cases import ShardCase, ShardResult
from tapelaws.shards.corpus import open_corpus


def play(case: ShardCase, open_reader: Callable[..., Any]) -> ShardResult:
    """`open_reader` makes an object like `tapelaws.shards.ShardReader`, and also takes a token to `start`
    at."""
    if isinstance(case.source, str):
        footprints.require_case_memory(footprints.of_reading(case, tokens_at_path(case)))
    with on_disk(case) as stored:
        return _read(stored, open_reader)


def tokens_at_path(case: ShardCase) -> int:
    """From where the case starts to read. Damaged shards are refused here, whatever reader follows."""
    assert isinstance(case.source, str)
    shards = open_corpus(Path(case.source), case.layout).shards
    return sum(shard.tokens for shard in shards) - min(case.seek or 0, shards[0].tokens)


@contextmanager
def on_disk(case: ShardCase) -> Iterator[ShardCase]:
    """The same case with a path, for as long as the block lasts."""
    if isinstance(case.source, str):
        yield case
        return
    with scratch_folder() as folder:
        with blaming_the_machine():
            for number, (name, tokens) in enumerate(sorted(case.source.items())):
                write_shard(folder / name, tokens, case.layout, zeros=0 if number else case.seek or 0)
        yield replace(case, source=str(folder))


def _read(case: ShardCase, open_reader: Callable[..., Any]) -> ShardResult:
    def fresh() -> Any:
        settings = {"layout": case.layout, "wrap": case.wrap, "vocab_size": case.vocab_size}
        return open_reader(case.source, case.batch_size, case.seq_length, **settings, start=case.seek or 0)

    reader = fresh()
    first = case.batches if case.reload_after is None else min(case.reload_after, case.batches)
    batches = list(islice(reader, first))
    if case.reload_after is not None:
        position, reader = reader.position, fresh()
        reader.seek(position)
        batches += islice(reader, case.batches - first)
    inputs, targets = ([np.asarray(batch[side]).tolist() for batch in batches] for side in (0, 1))
    return ShardResult(inputs, targets, reader.epochs_completed)


def write_shard(stem: Path, tokens: Sequence[int], layout: str, zeros: int = 0) -> None:
    """In 16 bits where the layout has the choice and the ids allow it. Leading `zeros` take no disk space."""
    narrow = layout == "u16" or (layout != "u32" and max(tokens, default=0) < 2**16)
    dtype, count = np.dtype("<u2" if narrow else "<u4"), zeros + len(tokens)
    with Path(f"{stem}.{'npy' if layout == 'npy' else 'bin'}").open("wb") as file:
        if layout == "npy":
            npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": (count,)})
        if layout == "llmc":
            file.write(_llmc_header(count, narrow))
        file.seek(zeros * dtype.itemsize, os.SEEK_CUR)
        file.write(struct.pack(f"<{len(tokens)}{'H' if narrow else 'I'}", *tokens))
        file.truncate()
    if layout == "megatron":
        Path(f"{stem}.idx").write_bytes(_megatron_index(count, narrow))


def _llmc_header(count: int, narrow: bool) -> bytes:
    magic, version = (20240520, 1) if narrow else (20240801, 7)
    return struct.pack("<2iI", magic, version, count % 2**32).ljust(1024, b"\0")


def _megatron_index(count: int, narrow: bool) -> bytes:
    """Of one document in two sequences, so that a reader must add up their lengths."""
    dtype_code, width = (8, 2) if narrow else (4, 4)
    version, half = 1, count // 2
    lengths, offsets, document_bounds = [half % 2**32, (count - half) % 2**32], [0, half * width], [0, 2]
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", version, dtype_code, len(lengths), len(document_bounds))
    return head + struct.pack("<2I2q2q", *lengths, *offsets, *document_bounds)
