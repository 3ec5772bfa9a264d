"""The settings of a training run, a case that trains a small model, and its result."""

from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any

from tapelaws.model import limits
from tapelaws.model.optimizers import BUILT_IN
from tapelaws.model.ranges import count, number
from tapelaws.model.refusals import InvalidArgument, no_such

SCHEDULES = ("cosine", "linear", "constant")
_ELEMENT_BYTES = 4


def _setting(default: object, meaning: str, least: int = 0, choices: Sequence[str] | None = None) -> Any:
    return field(default=default, metadata={"meaning": meaning, "least": least, "choices": choices})


def _checked(setting: Field[Any], value: object) -> object:
    if choices := setting.metadata["choices"]:
        if value not in choices:
            raise InvalidArgument(no_such(setting.name, value, choices))
        return value
    least = setting.metadata["least"]
    if setting.type is int:
        return count(setting.name, value, least=least)
    return number(setting.name, value, least=least)


@dataclass(frozen=True)
class Settings:
    """With the tokens, these fix every bit of a run."""

    seed: int = _setting(0, "fixes the initial weights and the sample")
    layers: int = _setting(2, "transformer blocks")
    width: int = _setting(64, "elements for each token", least=1)
    heads: int = _setting(4, "attention heads, which must divide the width", least=1)
    context: int = _setting(32, "tokens in a window", least=1)
    batch_size: int = _setting(8, "windows in a step", least=1)
    vocab_size: int = _setting(256, "token ids", least=1)
    lr: float = _setting(3e-3, "the peak learning rate")
    weight_decay: float = _setting(0.1, "the decay of matrices, for adamw, lion, adafactor and muon")
    clip: float = _setting(1.0, "the largest norm of the gradients; 0 turns clipping off")
    warmup_steps: int = _setting(
        50, "steps in which the learning rate rises; unless given, at most half the schedule"
    )
    schedule_steps: int = _setting(1000, "the step at which the learning rate has fallen to a tenth", least=1)
    optimizer: str = _setting("adamw", "the optimizer for matrices; the rest has Adam", choices=BUILT_IN)
    schedule: str = _setting("cosine", "how the learning rate falls after the warm-up", choices=SCHEDULES)

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))
        if self.warmup_steps > self.schedule_steps:
            raise InvalidArgument(
                f"a warm-up of {self.warmup_steps} steps does not fit a schedule of {self.schedule_steps}"
            )
        if self.batch_size * self.context > limits.MAX_BATCH_TOKENS:
            raise InvalidArgument(
                f"a batch of {self.batch_size} windows of {self.context} has more than 2^22 tokens"
            )
        if self.width % self.heads:
            raise InvalidArgument(f"a width of {self.width} cannot be shared among {self.heads} heads")
        if self.layers > limits.MAX_LAYERS:
            raise InvalidArgument(f"there may be at most {limits.MAX_LAYERS:,} layers, not {self.layers:,}")
        if self._matrix_elements() > limits.MAX_WEIGHTS:
            raise InvalidArgument(
                f"{self.layers} layers of width {self.width}, a context of {self.context} and "
                f"{self.vocab_size} token ids would take more than 2^31 weights"
            )
        limits.require_within(limits.MAX_TRAINING_MEMORY, "a step with these settings", self.tape_bytes())

    def weight_bytes(self) -> int:
        """Of the weights, their gradients and two buffers of the optimizer."""
        return 4 * _ELEMENT_BYTES * self._matrix_elements()

    def tape_bytes(self) -> int:
        """Of all the values in one step, without their gradients."""
        return self._step_bytes(widths=24, attentions=3)

    def kept_bytes(self) -> int:
        """Of those that the sweep reads, which even the engine keeps."""
        return self._step_bytes(widths=14, attentions=1)

    def _step_bytes(self, widths: int, attentions: int) -> int:
        """For each token, a block holds so many rows of the width, and so many rows of attention a head."""
        a_block = widths * self.width + attentions * self.heads * self.context
        a_token = self.layers * a_block + 2 * self.vocab_size
        return _ELEMENT_BYTES * (self.batch_size * self.context * a_token + self.context**2)

    def _matrix_elements(self) -> int:
        """The embeddings, the head, and in each block 4 squares for attention and 8 for the MLP."""
        return self.width * (2 * self.vocab_size + self.context + 12 * self.layers * self.width)


@dataclass(frozen=True, eq=False)
class TrainingCase:
    tokens: Sequence[int]
    settings: Settings
    steps: int
    reload_after: int | None = None


@dataclass(frozen=True)
class TrainingResult:
    losses: list[float]
    digest: str
