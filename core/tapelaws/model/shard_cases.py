"""A case that reads batches from token shards, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

LAYOUTS = ("u32", "u16", "llmc", "npy", "megatron")
Rows: TypeAlias = list[list[int]]


@dataclass(frozen=True, eq=False)
class ShardCase:
    source: str | Mapping[str, Sequence[int]]
    """A path; or each shard's tokens by its name, to be written in `layout` and read back."""
    layout: str
    batch_size: int
    seq_length: int
    wrap: bool
    batches: int
    reload_after: int | None = None
    vocab_size: int | None = None
    seek: int | None = None
    """Start at this token of the first shard. Tokens given in the case lie behind that many zeros."""


@dataclass(frozen=True)
class ShardResult:
    inputs: list[Rows]
    targets: list[Rows]
    epochs: int
