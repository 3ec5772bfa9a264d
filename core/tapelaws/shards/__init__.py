"""Reads batches for a language model from files of tokens."""

from tapelaws.shards.batches import LMBatch
from tapelaws.shards.reader import Position, ShardReader

__all__ = ["LMBatch", "Position", "ShardReader"]
