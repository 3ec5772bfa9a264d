"""Trains the small GPT on either implementation."""

import io
from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from tapelaws.drivers import gpt
from tapelaws.drivers.optimizers import Kit
from tapelaws.drivers.scratch import blaming_the_machine, scratch_folder
from tapelaws.drivers.shards import write_shard
from tapelaws.formats import state_files
from tapelaws.model import limits
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import Array, Profile
from tapelaws.model.training_cases import Settings, TrainingCase, TrainingResult

BETAS = (0.9, 0.95)


@runtime_checkable
class Trainable(Protocol):
    name: str
    kit: Kit

    def new_tape(self, profile: Profile) -> Any:
        """An object like `tapelaws.engine.Tape`."""


def require_memory_to_train(backend: Trainable, settings: Settings) -> None:
    """A GPU holds its own tape, and refuses cleanly when it is full."""
    on_the_host = settings.weight_bytes() + (0 if backend.name == "cuda" else settings.kept_bytes())
    limits.require_memory("training with these settings", on_the_host)


def _schedule(kit: Kit, settings: Settings) -> Any:
    """A warm-up, and then a fall to a tenth. A constant learning rate is a line that does not fall."""
    end = settings.lr if settings.schedule == "constant" else settings.lr / 10
    decay = kit.schedules["cosine_decay" if settings.schedule == "cosine" else "linear_schedule"]
    falling = decay(start=settings.lr, end=end, steps=settings.schedule_steps - settings.warmup_steps)
    return kit.schedules["warmup"](then=falling, target=settings.lr, steps=settings.warmup_steps)


def _options_for_matrices(settings: Settings) -> dict[str, Any]:
    record = OPTIMIZERS[settings.optimizer]
    decouples = record.defaults.get("decoupled_weight_decay", record.always_decouples)
    decay = {"weight_decay": settings.weight_decay} if decouples else {}
    return {**decay, **({"betas": BETAS} if "betas" in record.defaults else {}), **record.in_training}


class Trainer:
    def __init__(self, backend: Trainable, settings: Settings, weights: Mapping[str, Array]) -> None:
        self.backend, self.settings = backend, settings
        kit = backend.kit
        self.parameters = {name: kit.parameter(weights[name]) for name in gpt.weight_shapes(settings)}
        shared = {"dialect": "torch", "lr": _schedule(kit, settings)}
        on_matrices = kit.optimizer(settings.optimizer, {}, **shared, **_options_for_matrices(settings))
        on_the_rest = kit.optimizer("adam", {}, **shared, betas=BETAS)
        self.optimizer = kit.multi_optimizer(
            [on_matrices, on_the_rest], [lambda name, array: array.ndim == 2], self.parameters
        )

    def logits(self, ids: Array) -> Any:
        return gpt.logits(self.settings, self.backend.new_tape("fast"), self.parameters, ids)

    def step(self, inputs: Array, targets: Array) -> float:
        """Returns the loss before the update."""
        with np.errstate(all="ignore"):
            loss = self._sweep(inputs, targets)
            if self.settings.clip:
                self.backend.kit.clip_grad_norm(self.parameters, self.settings.clip)
            self.optimizer.step()
        self.optimizer.zero_grad()
        return loss

    def _sweep(self, inputs: Array, targets: Array) -> float:
        """The tape ends with this call, so the optimizer can update the weights in place."""
        loss = self.logits(inputs).cross_entropy(targets=targets.ravel())
        loss.backward()
        return float(loss.value)

    def weights(self) -> dict[str, Array]:
        return {name: parameter.value for name, parameter in self.parameters.items()}

    def optimizer_files(self) -> tuple[bytes, bytes]:
        """The FDLO file and its extras, which hold the position in the schedule too."""
        main, extras = io.BytesIO(), io.BytesIO()
        state_files.save(self.optimizer.snapshot(), main, extras)
        return main.getvalue(), extras.getvalue()

    def load_optimizer(self, main: bytes, extras: bytes) -> None:
        self.optimizer.restore(state_files.load(io.BytesIO(main), io.BytesIO(extras)))


def play(case: TrainingCase, backend: Trainable, open_reader: Callable[..., Any]) -> TrainingResult:
    settings, losses = case.settings, []
    with scratch_folder() as folder:
        with blaming_the_machine():
            write_shard(folder / "tokens", case.tokens, "u32")

        def fresh(weights: Mapping[str, Array]) -> tuple[Trainer, Any]:
            options = {"layout": "u32", "wrap": True, "vocab_size": settings.vocab_size}
            reader = open_reader(str(folder), settings.batch_size, settings.context, **options)
            return Trainer(backend, settings, weights), reader

        trainer, reader = fresh(gpt.initial_weights(settings))
        for step in range(case.steps):
            if step == case.reload_after:
                files, position = trainer.optimizer_files(), reader.position
                trainer, reader = fresh(trainer.weights())
                trainer.load_optimizer(*files)
                reader.seek(position)
            losses.append(trainer.step(*map(np.asarray, next(iter(reader)))))
    return TrainingResult(losses, gpt.digest_of(trainer.weights()))
