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

from tapelaws.model import footprints
from tapelaws.model.shard_cases import ShardCase, ShardResult
from tapelaws.playback.scratch import blaming_the_machine, scratch_folder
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
    count, width = zeros + len(tokens), 2 if narrow else 4
    with Path(f"{stem}.{'npy' if layout == 'npy' else 'bin'}").open("wb") as file:
        if layout == "npy":
            npy.write_array_header_1_0(
                file, {"descr": f"<u{width}", "fortran_order": False, "shape": (count,)}
            )
        if layout == "llmc":
            file.write(struct.pack("<2iI1012x", *((20240520, 1) if narrow else (20240801, 7)), count % 2**32))
        file.seek(zeros * width, os.SEEK_CUR)
        file.write(struct.pack(f"<{len(tokens)}{'H' if narrow else 'I'}", *tokens))
        file.truncate()
    if layout == "megatron":
        half = count // 2
        head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8 if narrow else 4, 2, 2)
        lengths = struct.pack("<2I", half % 2**32, (count - half) % 2**32)
        Path(f"{stem}.idx").write_bytes(head + lengths + struct.pack("<4q", 0, half * width, 0, 2))
