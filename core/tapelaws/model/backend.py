"""What the laws know of a backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias, overload

from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult, RuleSpec, with_leaves
from tapelaws.model.search_cases import SearchCase, SearchResult
from tapelaws.model.shard_cases import ShardCase, ShardResult
from tapelaws.model.training_cases import TrainingCase, TrainingResult

Case: TypeAlias = TapeCase | OptimizerCase | ShardCase | TrainingCase | SearchCase
Result: TypeAlias = TapeResult | OptimizerResult | ShardResult | TrainingResult | SearchResult

FEATURES = (
    *("seed", "repeat_backward", "strided", "slots", "zero_grad", "refusals", "dense_grads", "loss_options"),
    *("jvp", "hvp"),
    *("groups", "scaler", "set_lr", "reload", "reset"),
    *("rates", "schedules", "routing", "clip", "snapshots", "inspect", "hold", "strided_params"),
    *("tokens", "vocab_size", "seek", "training", "search"),
)


@dataclass(frozen=True)
class Hello:
    """A backend's name and what it supports."""

    name: str
    dtypes: tuple[str, ...] = ("float32",)
    ops: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    dialect: str = "torch"
    rules: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The options that it takes, for each optimizer that it has."""
    layouts: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of the libraries behind it, for reports."""
    limits: Mapping[str, Any] = field(default_factory=dict)
    """What it must not be sent, as on the pipe: `{"max_rank": 4, "empty": False}`."""
    arithmetic: str = "ieee"
    """The error model that `correct` is judged under: `ieee`, `tensor-core`, `tf32` or `wgsl`."""
    pinned: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For some optimizers, the values that options have where a case does not give them, in place of the
    dialect's: `{"adam": {"eps": 1e-7}}`."""

    def as_pinned(self, spec: RuleSpec) -> RuleSpec:
        """What an optimizer of a case means to this backend."""
        return replace(spec, options={**self.pinned.get(spec.rule, {}), **spec.options})

    def as_meant(self, case: OptimizerCase) -> OptimizerCase:
        return replace(case, spec=with_leaves(case.spec, self.as_pinned))


class Backend(Protocol):
    """`run` raises `Unsupported` for what the backend lacks, and another `Refusal` for an invalid case."""

    def hello(self) -> Hello: ...
    @overload
    def run(self, case: TapeCase) -> TapeResult: ...
    @overload
    def run(self, case: OptimizerCase) -> OptimizerResult: ...
    @overload
    def run(self, case: ShardCase) -> ShardResult: ...
    @overload
    def run(self, case: TrainingCase) -> TrainingResult: ...
    @overload
    def run(self, case: SearchCase) -> SearchResult: ...
