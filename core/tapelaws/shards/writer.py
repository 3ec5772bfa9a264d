"""Turns text files into shards of u32 tokens, with a manifest that says what they are."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tapelaws.formats.files import holding, is_there, move, read_text, reading, remove, require_writable
from tapelaws.model import limits
from tapelaws.model.refusals import FileError, InvalidArgument
from tapelaws.model.tensors import Array
from tapelaws.shards.corpus import shards_in
from tapelaws.shards.manifest import NAME as MANIFEST
from tapelaws.shards.manifest import Manifest, read_manifest
from tapelaws.shards.tokenizers import BYTE_IDS, BYTES, load_tokenizer

COPIES_OF_THE_TEXT = 3
"""Its bytes, its characters and its tokens are all held at once."""
DRAFT = ".tapelaws-shard.tmp"


def make_shards(texts: Sequence[Path], folder: Path, tokenizer: str, shard_tokens: int) -> None:
    """The texts follow each other with nothing between. If any step fails, no new shard is left behind.

    A file that already holds the right bytes is kept, so a run that was killed can be run again.
    """
    require_writable(folder / MANIFEST)
    earlier = read_manifest(folder)
    _require_only(folder, [MANIFEST, *earlier.shards] if earlier else [])  # Before the slow part.
    tokens, vocab_size = _tokens_of(texts, tokenizer)
    starts = range(0, tokens.size, shard_tokens)
    digits = max(5, len(str(len(starts))))  # Names of one length sort as their numbers do.
    shards = {f"shard-{k:0{digits}}.bin": tokens[at : at + shard_tokens] for k, at in enumerate(starts)}
    manifest = Manifest(tokenizer, vocab_size, {name: ids.size for name, ids in shards.items()})

    def content_of(name: str) -> bytes:
        return manifest.encode() if name == MANIFEST else shards[name].astype("<u4").tobytes()

    # The manifest comes first, so that what a killed process leaves cannot pass for all the shards.
    names = [MANIFEST, *shards]
    with holding(folder):
        _require_only(folder, names)
        missing = [name for name in names if not _is_written(folder / name, content_of)]
        with ExitStack() as undo:
            undo.callback(remove, folder / DRAFT)
            for name in missing:
                undo.callback(remove, folder / name)
                _write(folder / name, content_of(name))
            undo.pop_all()


def _require_only(folder: Path, names: Iterable[str]) -> None:
    expected = set(names)
    for file in [*shards_in(folder), folder / MANIFEST] if is_there(folder) else ():
        if file.name not in expected and os.path.lexists(file):
            raise FileError(f"{folder} already holds {file.name}; choose a folder without shards")


def _is_written(file: Path, content_of: Callable[[str], bytes]) -> bool:
    if not os.path.lexists(file):
        return False
    if file.is_file():
        content = content_of(file.name)
        with reading(file) as stream:
            if stream.read(len(content) + 1) == content:
                return True
    raise FileError(
        f"{file.parent} already holds {file.name}, and not as these texts and options make it; "
        "choose a folder without shards"
    )


def _write(file: Path, content: bytes) -> None:
    """The draft has one name, so that a killed run's is replaced, and nobody else's need be touched."""
    draft = file.with_name(DRAFT)
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise FileError(f"cannot write {file}: {error.strerror}") from None
    move(draft, file)


def _tokens_of(texts: Sequence[Path], tokenizer: str) -> tuple[Array, int]:
    """The tokens, and the size of their vocabulary."""
    size = sum(path.stat().st_size for path in texts if is_there(path))
    limits.require_memory("making shards of these texts", COPIES_OF_THE_TEXT * size)
    encode, vocab_size = (_as_bytes, BYTE_IDS) if tokenizer == BYTES else _hugging_face(tokenizer)
    tokens = np.concatenate([encode(read_text(path, limits.MAX_BULK_BYTES)) for path in texts])
    if not tokens.size:
        raise InvalidArgument("the texts hold no tokens")
    return tokens, vocab_size


def _as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)


def _hugging_face(name: str) -> tuple[Callable[[str], Array], int]:
    tokenizer = load_tokenizer(name)

    def encode(text: str) -> Array:
        return np.array(tokenizer.encode(text, add_special_tokens=False).ids, np.uint32)

    return encode, max(tokenizer.get_vocab().values()) + 1
