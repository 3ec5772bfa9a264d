"""Plays a shard case on a reader. Tokens given in the case are first written out, by no reader's code."""

import struct
import tempfile
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tapelaws.model.shard_cases import ShardCase, ShardResult


def play(case: ShardCase, open_reader: Callable[..., Any]) -> ShardResult:
    """`open_reader` makes an object like `tapelaws.shards.ShardReader`."""
    if isinstance(case.source, str):
        return _read(case, case.source, open_reader)
    with tempfile.TemporaryDirectory() as folder:
        for name, tokens in case.source.items():
            write_shard(Path(folder, name), tokens, case.layout)
        return _read(case, folder, open_reader)


def _read(case: ShardCase, path: str, open_reader: Callable[..., Any]) -> ShardResult:
    def fresh() -> Any:
        settings = {"layout": case.layout, "wrap": case.wrap, "vocab_size": case.vocab_size}
        return open_reader(path, case.batch_size, case.seq_length, **settings)

    reader = fresh()
    first = case.batches if case.reload_after is None else min(case.reload_after, case.batches)
    batches = list(islice(reader, first))
    if case.reload_after is not None:
        position, reader = reader.position, fresh()
        reader.seek(position)
        batches += islice(reader, case.batches - first)
    inputs, targets = ([np.asarray(batch[side]).tolist() for batch in batches] for side in (0, 1))
    return ShardResult(inputs, targets, reader.epochs_completed)


def write_shard(stem: Path, tokens: Sequence[int], layout: str) -> None:
    """In 16 bits where the layout has the choice and the ids allow it."""
    narrow = layout == "u16" or (layout != "u32" and max(tokens, default=0) < 2**16)
    data = struct.pack(f"<{len(tokens)}{'H' if narrow else 'I'}", *tokens)
    if layout == "npy":
        np.save(f"{stem}.npy", np.array(tokens, "<u2" if narrow else "<u4"))
        return
    if layout == "llmc":
        data = struct.pack("<3i1012x", *((20240520, 1) if narrow else (20240801, 7)), len(tokens)) + data
    if layout == "megatron":
        half, width = len(tokens) // 2, 2 if narrow else 4
        head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8 if narrow else 4, 2, 2)
        Path(f"{stem}.idx").write_bytes(
            head + struct.pack("<2i4q", half, len(tokens) - half, 0, half * width, 0, 2)
        )
    Path(f"{stem}.bin").write_bytes(data)
