"""Turns text files into shards of u32 tokens, with a manifest that says what they are."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tapelaws.formats.files import is_there, read_text, remove, require_writable, write_atomically
from tapelaws.model import limits
from tapelaws.model.refusals import FileError, InvalidArgument
from tapelaws.model.tensors import Array
from tapelaws.shards.corpus import shards_in
from tapelaws.shards.manifest import NAME as MANIFEST
from tapelaws.shards.manifest import Manifest
from tapelaws.shards.tokenizers import BYTE_IDS, BYTES, load_tokenizer

COPIES_OF_THE_TEXT = 3
"""Its bytes, its characters and its tokens are all held at once."""


def make_shards(texts: Sequence[Path], folder: Path, tokenizer: str, shard_tokens: int) -> None:
    """The texts follow each other with nothing between. If any step fails, no shard is left behind."""
    require_writable(folder / MANIFEST)
    for file in [*shards_in(folder), folder / MANIFEST] if is_there(folder) else ():
        if os.path.lexists(file):
            raise FileError(f"{folder} already holds {file.name}; choose a folder without shards")
    size = sum(path.stat().st_size for path in texts if is_there(path))
    limits.require_memory("making shards of these texts", COPIES_OF_THE_TEXT * size)
    encode, vocab_size = (_as_bytes, BYTE_IDS) if tokenizer == BYTES else _hugging_face(tokenizer)
    tokens = np.concatenate([encode(read_text(path, limits.MAX_BULK_BYTES)) for path in texts])
    if not tokens.size:
        raise InvalidArgument("the texts hold no tokens")
    starts = range(0, tokens.size, shard_tokens)
    digits = max(5, len(str(len(starts))))  # Names of one length sort as their numbers do.
    names = [f"shard-{number:0{digits}}.bin" for number in range(len(starts))]
    counts = {name: min(shard_tokens, tokens.size - start) for name, start in zip(names, starts, strict=True)}
    with ExitStack() as undo:

        def write(name: str, content: bytes) -> None:
            undo.callback(remove, folder / name)
            write_atomically(folder / name, content)

        # The manifest comes first, so that what a killed process leaves cannot pass for all the shards.
        write(MANIFEST, Manifest(tokenizer, vocab_size, counts).encode())
        for name, start in zip(names, starts, strict=True):
            write(name, tokens[start : start + shard_tokens].astype("<u4").tobytes())
        undo.pop_all()


def _as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)


def _hugging_face(name: str) -> tuple[Callable[[str], Array], int]:
    tokenizer = load_tokenizer(name)

    def encode(text: str) -> Array:
        encoding = tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None)
        return np.array(encoding.ids, np.uint32)

    return encode, max(tokenizer.get_vocab().values()) + 1
