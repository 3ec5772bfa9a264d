"""Turns text files into shards of u32 tokens, with a manifest that says what they are."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tapelaws.formats.files import is_there, read_text, remove, write_atomically
from tapelaws.model.refusals import FileError, InvalidArgument
from tapelaws.model.tensors import Array
from tapelaws.shards.corpus import MANIFEST, MANIFEST_FORMAT
from tapelaws.shards.tokenizers import BYTES, load_tokenizer


def make_shards(texts: Sequence[Path], folder: Path, tokenizer: str, shard_tokens: int) -> None:
    """The texts follow each other with nothing between. If any step fails, no shard is left behind."""
    if is_there(folder) and folder.is_dir():
        for file in folder.iterdir():
            if file.suffix.lower() in (".bin", ".npy") or file.name == MANIFEST:
                raise FileError(f"{folder} already holds {file.name}; choose a folder without shards")
    encode, vocab_size = (_as_bytes, 256) if tokenizer == BYTES else _hugging_face(tokenizer)
    tokens = np.concatenate([encode(read_text(path)) for path in texts])
    if not tokens.size:
        raise InvalidArgument("the texts hold no tokens")
    starts = range(0, tokens.size, shard_tokens)
    names = [f"shard-{number:0{max(5, len(str(len(starts))))}}.bin" for number in range(len(starts))]
    manifest = {
        "kind": "tapelaws shards",
        "format": MANIFEST_FORMAT,
        "tokenizer": tokenizer,
        "vocab_size": vocab_size,
    }
    counts = {name: min(shard_tokens, tokens.size - start) for name, start in zip(names, starts, strict=True)}
    with ExitStack() as undo:
        for name, start in zip(names, starts, strict=True):
            write_atomically(folder / name, tokens[start : start + shard_tokens].astype("<u4").tobytes())
            undo.callback(remove, folder / name)
        write_atomically(
            folder / MANIFEST, json.dumps({**manifest, "shards": counts}, indent=2).encode() + b"\n"
        )
        undo.pop_all()


def _as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)


def _hugging_face(name: str) -> tuple[Callable[[str], Array], int]:
    tokenizer = load_tokenizer(name)

    def encode(text: str) -> Array:
        encoding = tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None)
        return np.array(encoding.ids, np.uint32)

    return encode, max(tokenizer.get_vocab().values()) + 1
