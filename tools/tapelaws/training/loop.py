"""Trains to a given step, from wherever the folder's run has got to."""

import math
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from tapelaws.drivers import gpt
from tapelaws.drivers.training import Trainable, Trainer, require_memory_to_train
from tapelaws.formats.files import holding, require_writable
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.training_cases import Settings
from tapelaws.shards import ShardReader
from tapelaws.training.checkpoints import RECORD, Checkpoint, RunFolder
from tapelaws.training.data import Data
from tapelaws.training.interrupts import deferred_interrupt
from tapelaws.training.outputs import write_outputs
from tapelaws.training.progress import Progress


def train(backend: Trainable, settings: Settings, data: Data, out: Path, steps: int, interval: int) -> str:
    """Returns the digest of the weights. A checkpoint is written every `interval` steps, and at the end."""
    reader = data.reader(settings)
    require_memory_to_train(backend, settings)
    with holding(out):
        require_writable(out / RECORD)
        run = _Run(backend, RunFolder(out, settings, data), reader)
        if len(run.losses) > steps:
            raise InvalidArgument(
                f"the run in {out} is already at step {len(run.losses)}, which is past step {steps}; "
                "give a larger --steps, or choose another folder"
            )
        run.advance(steps, interval)
        write_outputs(out, run.trainer, data, run.losses)
        return gpt.digest_of(run.trainer.weights())


class _Run:
    def __init__(self, backend: Trainable, folder: RunFolder, reader: ShardReader) -> None:
        self.folder, self.reader = folder, reader
        checkpoint = folder.open()
        weights = checkpoint.weights if checkpoint else gpt.initial_weights(folder.settings)
        self.trainer = Trainer(backend, folder.settings, weights)
        self.losses = checkpoint.losses if checkpoint else []
        if checkpoint:
            self.trainer.load_optimizer(*checkpoint.optimizer_files)
            self.reader.seek(checkpoint.position)

    def advance(self, steps: int, interval: int) -> None:
        settings, first = self.folder.settings, len(self.losses)
        size = sum(math.prod(shape) for shape in gpt.weight_shapes(settings).values())
        start = f"resuming from step {first}" if first else "starting"
        print(f"{start}: {size:,} weights, {self.folder.data.tokens:,} tokens", file=sys.stderr)
        progress = Progress(first, steps, settings.batch_size * settings.context)
        with closing(progress), deferred_interrupt() as stopping:
            for step in range(first + 1, steps + 1):
                self.losses.append(self.trainer.step(*next(self.reader)))
                if not math.isfinite(self.losses[-1]):
                    raise self._diverged()
                progress.show(step, self.losses[-1])
                is_last = step == steps or stopping.is_set()
                if is_last or step % interval == 0:
                    self._save()
                if is_last:
                    return

    def _save(self) -> None:
        weights = self.trainer.weights()
        if not all(np.isfinite(weight).all() for weight in weights.values()):
            raise self._diverged()
        self.folder.save(
            Checkpoint(weights, self.trainer.optimizer_files(), self.losses, self.reader.position)
        )

    def _diverged(self) -> InvalidArgument:
        return InvalidArgument(f"training diverged at step {len(self.losses)}; try a lower --lr")
