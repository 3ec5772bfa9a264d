"""Finds the shards at a path, and works out their layout or says that it cannot."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from tapelaws.formats.files import is_there, read_bytes
from tapelaws.formats.json_values import Json
from tapelaws.model.refusals import FileError, InvalidArgument, InvalidCase, InvalidShard, no_such
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.shards.layouts import Shard, describe
from tapelaws.shards.width import width_of

MANIFEST = "shards.json"
MANIFEST_FORMAT = 1


@dataclass(frozen=True)
class Corpus:
    shards: list[Shard]
    evidence: str
    """How the layout is known."""
    vocab_size: int | None = None
    tokenizer: str | None = None


def open_corpus(path: Path, layout: str | None = None) -> Corpus:
    if layout is not None and layout not in LAYOUTS:
        raise InvalidArgument(no_such("layout", layout, LAYOUTS))
    files = _files(path, layout)
    counts, vocab_size, tokenizer = _manifest(files[0].parent / MANIFEST)
    if {file.name for file in files} <= counts.keys():
        if layout not in (None, "u32"):
            raise InvalidShard(f"{path}: {MANIFEST} says that the layout is u32, and not {layout}")
        shards = _described(files, "u32")
        _require_all(path, shards, counts if path.is_dir() else {path.name: counts[path.name]})
        return Corpus(shards, f"from {MANIFEST}", vocab_size, tokenizer)
    if layout is not None:
        return Corpus(_described(files, layout), "as given")
    found = [describe(file, None) for file in files]
    if not (bare := [file for file, shard in zip(files, found, strict=True) if shard is None]):
        return Corpus([shard for shard in found if shard], "from the headers")
    if len(bare) < len(files):
        raise InvalidShard(
            f"{bare[0]} has no header, but others in its folder do; keep one layout in a folder"
        )
    return Corpus(_described(files, width_of(path, files)), "judged from the ids")


def _require_all(path: Path, shards: list[Shard], counts: dict[str, int]) -> None:
    found = {shard.path.name: shard.tokens for shard in shards}
    for name, tokens in counts.items():
        if found.get(name) != tokens:
            fault = f"it has {found[name]}" if name in found else "it is missing"
            raise InvalidShard(f"{path}: {MANIFEST} lists {name!r} with {tokens} tokens, but {fault}")


def _described(files: list[Path], layout: str) -> list[Shard]:
    return [shard for file in files if (shard := describe(file, layout))]


def _files(path: Path, layout: str | None) -> list[Path]:
    suffixes = {None: [".bin", ".npy"], "npy": [".npy"]}.get(layout, [".bin"])
    if not is_there(path):
        raise FileError(f"cannot read {path}: there is no such file or folder")
    if not path.is_dir():
        if path.suffix.lower() not in suffixes:
            raise InvalidShard(
                f"{path}: the name of a shard ends in {' or '.join(suffixes)}; "
                "`tapelaws shards make` turns text into shards"
            )
        return [path]
    try:
        names = sorted(os.listdir(path), key=os.fsencode)  # noqa: PTH208
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    files = [
        path / name for name in names if Path(name).suffix.lower() in suffixes and not name.startswith(".")
    ]
    if not files:
        raise InvalidShard(f"{path} holds no {' or '.join(suffixes)} shard")
    if len({file.suffix.lower() for file in files}) > 1:
        raise InvalidShard(f"{path} holds both .bin and .npy files; choose with the layout option (--layout)")
    return files


def _manifest(path: Path) -> tuple[dict[str, int], int | None, str | None]:
    """What `shards make` wrote down: each shard's tokens, the vocabulary's size, and the tokenizer."""
    try:
        document = json.loads(read_bytes(path)) if is_there(path) else None
        if not isinstance(document, dict) or document.get("kind") != "tapelaws shards":
            return {}, None, None
        manifest = Json(document)
        if (version := manifest.member("format").integer()) != MANIFEST_FORMAT:
            raise InvalidCase(
                f"it has format {version}, and this tapelaws reads {MANIFEST_FORMAT}; upgrade it"
            )
        counts = {name: tokens.integer() for name, tokens in manifest.member("shards").members().items()}
        return counts, manifest.member("vocab_size").integer(), manifest.member("tokenizer").text()
    except (ValueError, RecursionError, InvalidCase) as error:
        raise InvalidShard(f"{path} cannot be used: {error}") from None
