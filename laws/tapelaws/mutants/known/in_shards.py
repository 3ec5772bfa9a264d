"""Faults 28 to 30, in shard readers."""

from pathlib import Path
from typing import Any

from tapelaws.model.shard_cases import LAYOUTS, ShardCase, ShardResult
from tapelaws.mutants import shards
from tapelaws.mutants.known.kinds import kind
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.reference.shards import Reader

OF_LAYOUT = "shards.{}"


def only_in(layout: str, faulty: type[Reader]) -> type[ReferenceBackend]:
    class Backend(ReferenceBackend):
        def run_shards(self, case: ShardCase) -> ShardResult:
            return ReferenceBackend(reader_type=faulty if case.layout == layout else Reader).run_shards(case)

    return Backend


@kind(28, "token width", LAYOUTS, OF_LAYOUT)
def token_width(layout: str) -> Any:
    """Ids are narrowed to 16 bits; or where they have only 16, read as signed."""

    class Signed(Reader):
        def tokens(self, file: Path, layout: str, start: int) -> list[int]:
            return [token - 2**16 * (token >= 2**15) for token in super().tokens(file, layout, start)]

    return only_in(layout, Signed if layout == "u16" else shards.IdsIn16Bits)


@kind(29, "32-bit offset", LAYOUTS, OF_LAYOUT)
def short_offset(layout: str) -> Any:
    """A position in a file wraps at 2 GiB."""

    class Wrapped(Reader):
        def tokens(self, file: Path, layout: str, start: int) -> list[int]:
            tokens = super().tokens(file, layout, start)
            return [0] * len(tokens) if file.stat().st_size > 2**31 else tokens

    return only_in(layout, Wrapped if layout == "npy" else shards.OffsetIn31Bits)


@kind(30, "reader resume", LAYOUTS, OF_LAYOUT)
def reader_resume(layout: str) -> Any:
    """Every later epoch starts at the restored position."""
    return only_in(layout, shards.WrapsToTheResumePoint)
