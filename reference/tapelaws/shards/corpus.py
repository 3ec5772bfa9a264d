"""Finds the shards at a path, and works out their layout or says that it cannot."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tapelaws.formats.files import is_there, read_bytes
from tapelaws.formats.json_values import Json
from tapelaws.model.refusals import FileError, InvalidArgument, InvalidCase, InvalidShard, no_such
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.shards.layouts import Shard, describe

MANIFEST = "shards.json"
MANIFEST_FORMAT = 1
FEWEST_WORDS = 16
SAMPLE_WORDS = 2**16
NO_VOCABULARY_REACHES = 2**22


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
    names, vocab_size, tokenizer = _manifest(files[0].parent / MANIFEST)
    if layout in (None, "u32") and {file.name for file in files} <= names:
        return Corpus(_described(files, "u32"), f"from {MANIFEST}", vocab_size, tokenizer)
    if layout is not None:
        return Corpus(_described(files, layout), "as given")
    found = [describe(file, None) for file in files]
    if not (bare := [file for file, shard in zip(files, found, strict=True) if shard is None]):
        return Corpus([shard for shard in found if shard], "from the headers")
    if len(bare) < len(files):
        raise InvalidShard(
            f"{bare[0]} has no header, but others in its folder do; keep one layout in a folder"
        )
    width, evidence = _width(path, files)
    return Corpus(_described(files, width), evidence)


def _described(files: list[Path], layout: str) -> list[Shard]:
    return [shard for file in files if (shard := describe(file, layout))]


def _files(path: Path, layout: str | None) -> list[Path]:
    suffixes = {None: [".bin", ".npy"], "npy": [".npy"]}.get(layout, [".bin"])
    if not is_there(path):
        raise FileError(f"cannot read {path}: there is no such file or folder")
    if not path.is_dir():
        if path.suffix.lower() not in suffixes:
            raise InvalidShard(f"{path}: the name of a shard ends in {' or '.join(suffixes)}")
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


def _manifest(path: Path) -> tuple[set[str], int | None, str | None]:
    """What `shards make` wrote down: its shards' names, the vocabulary's size, and the tokenizer."""
    try:
        document = json.loads(read_bytes(path)) if is_there(path) else None
        if not isinstance(document, dict) or document.get("kind") != "tapelaws shards":
            return set(), None, None
        manifest = Json(document)
        if (version := manifest.member("format").integer()) != MANIFEST_FORMAT:
            raise InvalidCase(
                f"it has format {version}, and this tapelaws reads {MANIFEST_FORMAT}; upgrade it"
            )
        names = {name.text() for name in manifest.member("shards").items()}
        return names, manifest.member("vocab_size").integer(), manifest.member("tokenizer").text()
    except (ValueError, RecursionError, InvalidCase) as error:
        raise InvalidShard(f"{path} cannot be used: {error}") from None


def _width(path: Path, files: list[Path]) -> tuple[str, str]:
    """Bare tokens do not say how wide they are. But read as u32, real ids are small and pairs of u16 are
    not."""
    samples = [np.fromfile(file, "<u4", min(SAMPLE_WORDS, file.stat().st_size // 4)) for file in files[:64]]
    words, whole = np.concatenate(samples), all(file.stat().st_size % 4 == 0 for file in files)
    if len(words) >= FEWEST_WORDS:
        if (words >= NO_VOCABULARY_REACHES).mean() > 0.25:
            return "u16", "judged from the ids, which as u32 would be beyond any vocabulary"
        # As u16, every second id would be far smaller than its neighbours.
        if words.max() < NO_VOCABULARY_REACHES and np.median(words & 0xFFFF) >= 16 * (
            (words >> 16).max() + 1
        ):
            return "u32", "judged from the ids, whose upper halves are all but empty"
    if not whole:
        return "u16", "from a size that is no multiple of 4"
    raise InvalidShard(
        f"{path}: cannot tell whether its tokens are u16 or u32; say which with the layout option (--layout)"
    )
