"""The tokens of a run: where they are, and what tells them from any others."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tapelaws.formats.files import reading
from tapelaws.model.refusals import InvalidShard
from tapelaws.model.tensors import Array
from tapelaws.model.training_cases import Settings
from tapelaws.shards import ShardReader
from tapelaws.shards.corpus import open_corpus
from tapelaws.shards.layouts import Shard
from tapelaws.shards.tokenizers import BYTE_IDS, BYTES

CHUNK_TOKENS = 2**20


@dataclass(frozen=True)
class Data:
    path: Path
    layout: str | None
    name: str
    tokens: int
    fingerprint: str
    """Of the ids and where each shard ends, so it outlasts a move, a new name or another layout."""
    vocab_size: int
    largest_id: int
    tokenizer: str | None

    def reader(self, settings: Settings) -> ShardReader:
        if self.largest_id >= settings.vocab_size:
            raise InvalidShard(
                f"{self.name} holds the id {self.largest_id}, "
                f"which is outside a vocabulary of {settings.vocab_size}"
            )
        if self.tokens <= settings.context:
            raise InvalidShard(f"{self.name} is not as long as one window of {settings.context + 1} tokens")
        return ShardReader(self.path, settings.batch_size, settings.context, layout=self.layout, wrap=True)


def built_in_text() -> Data:
    """The bytes of the text that ships with the package."""
    return replace(surveyed(Path(__file__).with_name("prose.npy")), name="the built-in text", tokenizer=BYTES)


def surveyed(path: Path, layout: str | None = None) -> Data:
    corpus, digest, largest = open_corpus(path, layout), hashlib.sha256(), 0
    total = sum(shard.tokens for shard in corpus.shards)
    shown: dict[str, Any] = {"unit": "token", "unit_scale": True, "delay": 1, "leave": False}
    with tqdm(desc="reading", total=total, disable=None, **shown) as bar:
        for shard in corpus.shards:
            digest.update(shard.tokens.to_bytes(8, "little"))
            for ids in _chunks(shard):
                if ids.min() < 0:
                    raise InvalidShard(
                        f"{shard.path} holds the id {ids.min()}, which is outside any vocabulary"
                    )
                largest = max(largest, int(ids.max()))
                digest.update(ids.astype("<u4", copy=False).data)
                bar.update(ids.size)
    vocab_size = corpus.vocab_size or max(largest + 1, BYTE_IDS)
    return Data(path, layout, str(path), total, digest.hexdigest(), vocab_size, largest, corpus.tokenizer)


def _chunks(shard: Shard) -> Iterator[Array]:
    with reading(shard.path) as file:
        file.seek(shard.offset)
        for start in range(0, shard.tokens, CHUNK_TOKENS):
            size = min(CHUNK_TOKENS, shard.tokens - start) * shard.dtype.itemsize
            if len(content := file.read(size)) < size:
                raise InvalidShard(f"{shard.path} has become shorter since it was opened")
            yield np.frombuffer(content, shard.dtype)
