"""The folder of a run. `run.json` names the one checkpoint that counts, so replacing it commits all at
once."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from tapelaws.drivers.gpt import weight_shapes
from tapelaws.formats.files import is_there, read_bytes, read_text, remove, remove_drafts, write_atomically
from tapelaws.formats.json_text import parse_json
from tapelaws.formats.json_values import Json
from tapelaws.formats.training_json import decode_settings
from tapelaws.model import limits
from tapelaws.model.refusals import (
    FileError,
    InvalidArgument,
    InvalidCase,
    InvalidState,
    StateMismatch,
    require_format,
)
from tapelaws.model.tensors import Array
from tapelaws.model.training_cases import Settings
from tapelaws.training.data import Data
from tapelaws.training.outputs import OUTPUTS

FORMAT = 1
KIND = "tapelaws run"
RECORD = "run.json"
WEIGHTS = "weights.safetensors"
FILES = (WEIGHTS, "optimizer.optim", "optimizer.optim.extras", "losses.safetensors")
_CHECKPOINT_NAME = re.compile(r"step-\d{8,}")


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Array]
    optimizer_files: tuple[bytes, bytes]
    losses: list[float]
    """One for each step so far."""
    position: tuple[int, int, int]


@dataclass(frozen=True)
class RunFolder:
    path: Path
    settings: Settings
    data: Data

    def open(self) -> Checkpoint | None:
        """The last checkpoint, if there is one. A folder without a run is claimed for this one."""
        if not is_there(self.path / RECORD):
            self._claim()
            return None
        try:
            record = Json(parse_json(read_text(self.path / RECORD)))
            _require_intact(record)
            checkpoint = None
            if (stored := record.member("checkpoint")).raw is not None:
                self._require_same_run(record)
                checkpoint = self._read(stored)
        except (ValueError, RecursionError, InvalidCase, InvalidArgument) as error:
            raise InvalidState(f"{self.path / RECORD} cannot be used: {error}") from None
        self._tidy(len(checkpoint.losses) if checkpoint else 0)
        return checkpoint

    def save(self, checkpoint: Checkpoint) -> None:
        step = len(checkpoint.losses)
        contents = (
            safetensors.numpy.save(checkpoint.weights),
            *checkpoint.optimizer_files,
            safetensors.numpy.save({"losses": np.array(checkpoint.losses, np.float32)}),
        )
        for name, content in zip(FILES, contents, strict=True):
            write_atomically(self.folder_of(step) / name, content)
        digests = {name: _sha256(content) for name, content in zip(FILES, contents, strict=True)}
        self._write_record({"step": step, "reader": list(checkpoint.position), "sha256": digests})
        self._tidy(step)

    def folder_of(self, step: int) -> Path:
        return self.path / f"step-{step:08}"

    def _claim(self) -> None:
        for path in self.path.iterdir():
            if path.name in OUTPUTS or _CHECKPOINT_NAME.fullmatch(path.name):
                raise FileError(f"{self.path} holds {path.name} but no {RECORD}; choose another folder")
        self._write_record(None)

    def _write_record(self, checkpoint: dict[str, Any] | None) -> None:
        data = {"name": self.data.name, "tokens": self.data.tokens, "fingerprint": self.data.fingerprint}
        record = {"kind": KIND, "format": FORMAT, "settings": asdict(self.settings), "data": data}
        record |= {"checkpoint": checkpoint}
        record |= {"seal": _seal_of(record)}
        write_atomically(self.path / RECORD, json.dumps(record, indent=2).encode() + b"\n")

    def _require_same_run(self, record: Json) -> None:
        data, before = record.member("data"), asdict(decode_settings(record.member("settings")))
        differences = []
        if data.member("fingerprint").text() != self.data.fingerprint:
            name, tokens = data.member("name").text(), data.member("tokens").integer()
            differences.append(
                f"other data ({tokens} tokens from {name}, which differ from those now in {self.data.name})"
            )
        for name, now in asdict(self.settings).items():
            if now != before[name]:
                differences.append(f"--{name.replace('_', '-')} {before[name]}, not {now}")
        if differences:
            raise StateMismatch(
                f"the run in {self.path} has {'; '.join(differences)}. "
                "Repeat its arguments, or choose another folder"
            )

    def _read(self, stored: Json) -> Checkpoint:
        folder = self.folder_of(stored.member("step").count())
        contents = [read_bytes(folder / name, limits.MAX_BULK_BYTES) for name in FILES]
        for name, content in zip(FILES, contents, strict=True):
            if _sha256(content) != stored.member("sha256").member(name).text():
                raise InvalidState(f"{folder / name} has been changed or damaged since it was written")
        stored_weights, main, extras, stored_losses = contents
        weights, losses = map(safetensors.numpy.load, (stored_weights, stored_losses))
        if {name: weight.shape for name, weight in weights.items()} != weight_shapes(self.settings):
            raise InvalidState(f"{folder / WEIGHTS} holds the weights of another model")
        shard, token, epochs = stored.member("reader").integers()
        return Checkpoint(weights, (main, extras), losses["losses"].tolist(), (shard, token, epochs))

    def _tidy(self, step: int) -> None:
        """Removes older and unfinished checkpoints, and of those only the files that a run writes."""
        remove_drafts(self.path)
        for folder in self.path.iterdir():
            if _is_checkpoint(folder) and folder != self.folder_of(step):
                remove_drafts(folder)
                for name in FILES:
                    remove(folder / name)
                with suppress(OSError):
                    folder.rmdir()


def _is_checkpoint(path: Path) -> bool:
    return bool(_CHECKPOINT_NAME.fullmatch(path.name)) and path.is_dir() and not path.is_symlink()


def _require_intact(record: Json) -> None:
    if record.member("kind").text() != KIND:
        raise InvalidCase("it is not the record of a training run")
    require_format(record.member("format").integer(), FORMAT, InvalidCase)
    sealed = {key: one.raw for key, one in record.members().items() if key != "seal"}
    if record.member("seal").text() != _seal_of(sealed):
        raise InvalidCase("it has been changed or damaged since it was written")


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _seal_of(record: dict[str, Any]) -> str:
    return _sha256(json.dumps(record, sort_keys=True).encode())
