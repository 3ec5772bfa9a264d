"""All that an optimizer or a scaler keeps, as plain values. This is what is saved and loaded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import Slot


class Group(NamedTuple):
    """The parameters from `start` up to but not including `end`, and their learning rate."""

    lr: float
    start: int
    end: int


class Progress(NamedTuple):
    """A scheduled learning rate is `factor * schedule(position)`."""

    position: int
    factor: float


class Kept(NamedTuple):
    """What an optimizer keeps for one parameter. A buffer is absent until the parameter's first step."""

    steps: int
    buffers: tuple[Slot, ...]


@dataclass(frozen=True, eq=False)
class LeafState:
    rule: str
    lr: float
    settings: Mapping[str, float]
    """The options that a state file stores, and that loading it overwrites."""
    kept: Sequence[Kept]
    groups: Sequence[Group] = ()
    has_extra: bool = False
    """Whether each parameter has one buffer more: amsgrad's maximum, or centered RMSprop's mean."""
    schedules: Sequence[Progress | None] | None = None
    """For each group, how far its schedule is. It is None as a whole if there has never been a schedule."""

    def buffer_names(self) -> list[str]:
        rule = OPTIMIZERS[self.rule]
        return [*rule.buffers, *(rule.extra.values() if self.has_extra else ())]


class Child(NamedTuple):
    state: "LeafState | RoutedState"
    names: Sequence[str]
    step_count: int


@dataclass(frozen=True, eq=False)
class RoutedState:
    step_count: int
    children: Sequence[Child]


@dataclass(frozen=True)
class ScalerState:
    scale: float
    clean_steps: int


OptimizerState: TypeAlias = LeafState | RoutedState
State: TypeAlias = OptimizerState | ScalerState


def settings_of(rule: str, options: Mapping[str, object]) -> dict[str, float]:
    flat = dict(options)
    if isinstance(betas := options.get("betas"), tuple):
        flat["beta1"], flat["beta2"] = betas
    return {name: value for name in OPTIMIZERS[rule].stored if isinstance(value := flat[name], float)}


def with_settings(options: Mapping[str, object], settings: Mapping[str, float]) -> dict[str, object]:
    merged = {**options, **settings}
    if "beta1" in settings:
        merged["betas"] = (merged.pop("beta1"), merged.pop("beta2"))
    return merged


def title_of(state: State) -> str:
    if isinstance(state, LeafState):
        return OPTIMIZERS[state.rule].title
    return "MultiOptimizer" if isinstance(state, RoutedState) else "GradScaler"


def leaves(state: OptimizerState) -> Iterator[LeafState]:
    if isinstance(state, LeafState):
        yield state
    else:
        for child in state.children:
            yield from leaves(child.state)
