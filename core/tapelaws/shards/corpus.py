"""Finds the shards at a path, and works out their layout or says that it cannot."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from tapelaws.formats.files import is_there
from tapelaws.model.refusals import FileError, InvalidArgument, InvalidShard, no_such
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.shards.layouts import Shard, describe
from tapelaws.shards.manifest import NAME as MANIFEST
from tapelaws.shards.manifest import Manifest, read_manifest
from tapelaws.shards.width import width_of

SUFFIXES = (".bin", ".npy")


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
    if not is_there(path):
        raise FileError(f"cannot read {path}: there is no such file or folder")
    manifest = read_manifest(path if path.is_dir() else path.parent)
    files = _files(path, layout, manifest)
    if manifest and _lists(manifest, files):
        if layout not in (None, "u32"):
            raise InvalidShard(f"{path}: {MANIFEST} says that the layout is u32, and not {layout}")
        shards = _described(files, "u32")
        _require_as_listed(path, shards, manifest)
        return Corpus(shards, f"from {MANIFEST}", manifest.vocab_size, manifest.tokenizer)
    if layout is not None:
        return Corpus(_described(files, layout), "as given")
    found = [describe(file, None) for file in files]
    bare = [file for file, shard in zip(files, found, strict=True) if shard is None]
    if not bare:
        return Corpus([shard for shard in found if shard], "from the headers")
    if len(bare) < len(files):
        raise InvalidShard(
            f"{bare[0]} has no header, but others in its folder do; keep one layout in a folder"
        )
    return Corpus(_described(files, width_of(path, files)), "judged from the ids")


def shards_in(folder: Path, suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """In the order of their names. Hidden files and folders are passed over."""
    try:
        paths = sorted(folder.iterdir(), key=lambda path: os.fsencode(path.name))
        named = [path for path in paths if path.suffix.lower() in suffixes and not path.name.startswith(".")]
        return [path for path in named if not path.is_dir()]
    except OSError as error:
        raise FileError(f"cannot read {error.filename or folder}: {error.strerror}") from None


def _lists(manifest: Manifest, files: list[Path]) -> bool:
    return all(manifest.tokens_in(file.name) is not None for file in files)


def _require_as_listed(path: Path, shards: list[Shard], manifest: Manifest) -> None:
    found = {shard.path.name.lower(): shard.tokens for shard in shards}
    for name in manifest.shards if path.is_dir() else [path.name]:
        if (has := found.get(name.lower())) != (listed := manifest.tokens_in(name)):
            fault = "it is missing" if has is None else f"it has {has}"
            raise InvalidShard(f"{path}: {MANIFEST} lists {name!r} with {listed} tokens, but {fault}")


def _described(files: list[Path], layout: str) -> list[Shard]:
    return [shard for file in files if (shard := describe(file, layout))]


def _files(path: Path, layout: str | None, manifest: Manifest | None) -> list[Path]:
    suffixes = {None: SUFFIXES, "npy": (".npy",)}.get(layout, (".bin",))
    if not path.is_dir():
        if path.suffix.lower() not in suffixes:
            raise InvalidShard(
                f"{path}: the name of a shard ends in {' or '.join(suffixes)}; "
                "`tapelaws shards make` turns text into shards"
            )
        return [path]
    files = shards_in(path, suffixes)
    if not files:
        raise InvalidShard(f"{path} holds no {' or '.join(suffixes)} shard")
    if len({file.suffix.lower() for file in files}) > 1:
        if manifest and _lists(manifest, made := shards_in(path, [".bin"])):
            return made
        raise InvalidShard(f"{path} holds both .bin and .npy files; choose with the layout option (--layout)")
    return files
