"""The kinds of work that are timed: their inputs, and which of their results must agree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from itertools import pairwise
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.random import default_rng

from tapelaws.drivers import gpt
from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import Array, Shape
from tapelaws.model.training_cases import Settings

Results: TypeAlias = list[tuple[Array, float]]
"""Each array with the error allowed in it, as a share of its largest element."""
History: TypeAlias = Sequence[Sequence[Array]]
"""What was read after each of the first calls."""


def agree(one: Results, other: Results) -> bool:
    """A NaN agrees with nothing, and nor does a lack of results."""
    return len(one) == len(other) > 0 and all(
        a.shape == b.shape and np.abs(a - b).max() <= tolerance * min(np.abs(a).max(), np.abs(b).max())
        for (a, tolerance), (b, _) in zip(one, other, strict=True)
    )


def uniform(stream: int, shape: Shape, low: float, high: float) -> Array:
    elements = np.asarray(default_rng(stream).random(shape, np.float32))
    elements *= high - low
    elements += low
    return elements


@dataclass(frozen=True)
class Workload:
    name: str
    about: str
    _: KW_ONLY
    also_strict: bool = False
    checked_calls: ClassVar[int] = 1

    def results(self, history: History) -> Results:
        raise NotImplementedError

    def import_ahead(self) -> None:
        """Loads the libraries that it needs, so that they do not count as its memory."""


@dataclass(frozen=True)
class Formula(Workload):
    """`function(ops, *inputs)`, where `ops` has one library's version of each op, under the engine's name."""

    function: Callable[..., Any]
    shapes: tuple[Shape, ...]
    timed: Literal["forward", "both", "backward"] = "forward"
    """Unless it is `forward`, the function gives a scalar, and each input takes a gradient."""
    span: tuple[float, float] = (-0.25, 0.75)
    nodes: int = 1
    tolerance: float = 1e-4

    def inputs(self) -> list[Array]:
        return [uniform(k, shape, *self.span) for k, shape in enumerate(self.shapes)]

    def results(self, history: History) -> Results:
        return [(array, self.tolerance) for array in history[0]]


@dataclass(frozen=True)
class Training(Workload):
    """Forward, backward, the update, and reading the loss."""

    checked_calls = 4

    def results(self, history: History) -> Results:
        # How the loss falls depends on every gradient and on the update.
        losses = np.array(history, np.float64).ravel()
        return [(losses, 1e-4), (np.diff(losses), 0.01)]


@dataclass(frozen=True)
class Mlp(Training):
    """With ReLU, cross-entropy and Adam."""

    batch_size: int
    widths: tuple[int, ...]
    lr: ClassVar[float] = 1e-4

    def weights(self) -> list[Array]:
        """For each layer, a matrix of outputs by inputs and then a bias."""
        return [
            uniform(k, shape, -(inputs**-0.5), inputs**-0.5)
            for k, (inputs, outputs) in enumerate(pairwise(self.widths), 1)
            for shape in ((outputs, inputs), (outputs,))
        ]

    def batch(self) -> tuple[Array, Array]:
        labels = default_rng(0).integers(self.widths[-1], size=self.batch_size)
        return uniform(0, (self.batch_size, self.widths[0]), -1, 1), labels

    @staticmethod
    def logits(ops: Any, x: Any, weights: Sequence[Any]) -> Any:
        for k in range(0, len(weights), 2):
            x = ops.linear(ops.relu(x) if k else x, weights[k], weights[k + 1])
        return x


@dataclass(frozen=True)
class Gpt(Training):
    """A step of `tapelaws train`, which also clips the gradients."""

    settings: Settings

    def weights(self) -> dict[str, Array]:
        return gpt.initial_weights(self.settings)

    def batch(self) -> tuple[Array, Array]:
        shape = (2, self.settings.batch_size, self.settings.context)
        inputs, targets = default_rng(0).integers(self.settings.vocab_size, size=shape)
        return inputs, targets


@dataclass(frozen=True)
class TorchModule(Training):
    """An `nn.Module`, with AdamW. The engine runs it through `convert`."""

    architecture: str
    sizes: tuple[int, ...]
    batch_shape: Shape
    """Of token ids if it has two axes, and otherwise of images."""
    classes: int
    lr: ClassVar[float] = 1e-5

    @property
    def is_published(self) -> bool:
        return not self.sizes

    def import_ahead(self) -> None:
        published = ["transformers.models.gpt2.modeling_gpt2", "transformers.models.resnet.modeling_resnet"]
        try:
            for name in (
                "torch._dynamo",
                "tapelaws.pytorch.converting.model",
                *published * self.is_published,
            ):
                import_module(name)
        except ModuleNotFoundError as error:
            raise Unsupported(f"{error.name} is not installed") from None

    def module(self) -> Any:
        from tapelaws.bench.torch_modules import built

        return built(self.architecture, *self.sizes)

    def batch(self) -> tuple[Array, Array]:
        ids, labels = default_rng(0).integers(self.classes, size=(2, *self.batch_shape[:2]))
        return (
            (ids, labels)
            if len(self.batch_shape) == 2
            else (uniform(0, self.batch_shape, -1, 1), labels[:, 0])
        )


@dataclass(frozen=True)
class Update(Workload):
    """One step of an optimizer, with gradients that are already in place."""

    rule: str
    options: Mapping[str, Any]
    tensors: int
    shape: Shape
    lr: ClassVar[float] = 0.01
    checked_calls = 3

    def values(self) -> Array:
        return uniform(0, (self.tensors, *self.shape), -1, 1)

    def gradients(self) -> Array:
        if self.rule == "muon":  # With a mean, all singular values but one would be tiny.
            return uniform(1, (self.tensors, *self.shape), -1, 1)
        # Far from zero, where it does not matter on which side of the root a library puts its eps.
        return uniform(1, (self.tensors, *self.shape), 0.5, 1.5)

    def results(self, history: History) -> Results:
        tolerance = 0.1 if self.rule == "muon" else 1e-3  # PyTorch's iterates in bfloat16.
        return [(np.stack(history[-1]) - np.stack(history[0]), tolerance)]
