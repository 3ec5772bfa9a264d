"""What the laws know of a backend."""

from dataclasses import dataclass
from typing import Protocol

from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.model.ops import OPS
from tapelaws.model.tensors import DTYPES

FEATURES = ("seed", "repeat_backward", "strided", "slots", "zero_grad", "refusals", "dense_grads")


@dataclass(frozen=True)
class Hello:
    """A backend's name and what it supports."""

    name: str
    dtypes: tuple[str, ...] = ("float32",)
    ops: tuple[str, ...] = ()
    features: tuple[str, ...] = ()


def supports_everything(name: str) -> Hello:
    return Hello(name, DTYPES, tuple(OPS), FEATURES)


class Backend(Protocol):
    def hello(self) -> Hello: ...

    def run(self, case: TapeCase) -> TapeResult:
        """Evaluate `case`. Raises `Unsupported` for what it lacks, and another `Refusal` if it is invalid."""
