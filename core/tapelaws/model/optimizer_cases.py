"""An optimizer case, which is a sequence of calls, and its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from tapelaws.model.cases import Layout
from tapelaws.model.optimizers import OPTIMIZERS, full_options
from tapelaws.model.optimizers.record import Options
from tapelaws.model.states import OptimizerState, ScalerState
from tapelaws.model.tensors import Array, Dtype, Slot


@dataclass(frozen=True)
class Schedule:
    """A named schedule. `table` stands for any callable: it gives its listed learning rates, and raises at a
    None."""

    name: str
    arguments: Mapping[str, Any]


Rate: TypeAlias = float | Schedule

SCHEDULES: Mapping[str, tuple[str, ...]] = {
    "exponential_decay": ("start", "factor"),
    "step_decay": ("start", "factor", "period"),
    "multi_step": ("start", "factor", "milestones"),
    "cosine_decay": ("start", "steps", "end"),
    "linear_schedule": ("start", "end", "steps"),
    "warmup": ("then", "target", "steps"),
    "one_cycle": ("peak", "steps", "rising"),
    "cyclic": ("low", "high", "up", "down"),
    "join_schedules": ("schedules", "boundaries"),
    "table": ("rates",),
}


class GroupSpec(NamedTuple):
    size: int
    lr: Rate


@dataclass(frozen=True)
class RuleSpec:
    rule: str
    options: Mapping[str, Any] = field(default_factory=dict)
    dialect: str = "torch"
    groups: tuple[GroupSpec, ...] | None = None


class Filter(NamedTuple):
    """`among` some parameters; of `min_rank` axes or more; `positive` in the first element;
    `raises_at_nan`."""

    test: str
    argument: Any


@dataclass(frozen=True)
class RoutedSpec:
    children: tuple["RuleSpec | RoutedSpec", ...]
    filters: tuple[Filter, ...]


Spec: TypeAlias = RuleSpec | RoutedSpec


def leaf_specs(spec: Spec) -> list[RuleSpec]:
    if isinstance(spec, RuleSpec):
        return [spec]
    return [leaf for child in spec.children for leaf in leaf_specs(child)]


def options_of(spec: RuleSpec) -> Options:
    """Every option but the learning rate."""
    record, given = OPTIMIZERS[spec.rule], {name: x for name, x in spec.options.items() if name != "lr"}
    return record.namespace(full_options(record, spec.dialect, given))


def with_leaves(spec: Spec, change: Callable[[RuleSpec], RuleSpec]) -> Spec:
    if isinstance(spec, RuleSpec):
        return change(spec)
    return replace(spec, children=tuple(with_leaves(child, change) for child in spec.children))


@dataclass(frozen=True, eq=False)
class Call:
    """One entry of `steps`: its only key, and that key's value. docs/cases.md lists them."""

    name: str
    argument: Any = True


@dataclass(frozen=True, eq=False)
class OptimizerCase:
    spec: Spec
    params: tuple[Array, ...]
    calls: tuple[Call, ...]
    dtype: Dtype = "float32"
    scaler: Mapping[str, float] | None = None
    plateau: Mapping[str, float] | None = None
    inspect: bool = False
    """Report the optimizer's state after each call."""
    hold: bool = False
    """Keep each value that is read without copying it, as a tape does."""
    layouts: tuple[tuple[Layout, Layout], ...] | None = None
    """For each parameter, how it lies in memory, and how its gradients do."""

    def stored_params(self) -> list[Array]:
        return [self.layouts[k][0].store(p) if self.layouts else p for k, p in enumerate(self.params)]

    def stored_grad(self, k: int, grad: Slot) -> Slot:
        if grad is None or not self.layouts or grad.shape != self.params[k].shape:
            return grad
        return self.layouts[k][1].store(grad)


@dataclass(frozen=True, eq=False)
class Inspection:
    state: OptimizerState
    scaler: ScalerState | None
    grads: Sequence[Slot]
    lr: float
    step_count: int
    schedule_calls: int
    """How often the `table` schedules have been called since the optimizer was built."""
    returned: float | None
    """The norm from a `clip`."""


@dataclass(frozen=True, eq=False)
class OptimizerResult:
    """Each list has an entry for each call, but `refusals`, which has one for each try."""

    params: Sequence[Sequence[Array]]
    scales: Sequence[float] | None = None
    refusals: Sequence[str | None] = ()
    inspections: Sequence[Inspection] = ()
