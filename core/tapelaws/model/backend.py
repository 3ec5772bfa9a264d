"""What the laws know of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, overload

from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.model.ops import OPS
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult
from tapelaws.model.refusals import InvalidCase
from tapelaws.model.rules import RULES
from tapelaws.model.search_cases import SearchCase, SearchResult
from tapelaws.model.shard_cases import LAYOUTS, ShardCase, ShardResult
from tapelaws.model.tensors import DTYPES
from tapelaws.model.training_cases import TrainingCase, TrainingResult

Case: TypeAlias = TapeCase | OptimizerCase | ShardCase | TrainingCase | SearchCase
Result: TypeAlias = TapeResult | OptimizerResult | ShardResult | TrainingResult | SearchResult

FEATURES = (
    *("seed", "repeat_backward", "strided", "slots", "zero_grad", "refusals", "dense_grads"),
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
    """The options that it takes, for each rule that it has."""
    layouts: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of the libraries behind it, for reports."""
    limits: Mapping[str, Any] = field(default_factory=dict)
    """What it must not be sent, as on the pipe: `{"max_rank": 4, "empty": False}`."""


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


class CompleteBackend(ABC):
    """One of ours, which supports everything."""

    name: str

    def hello(self) -> Hello:
        rules = {name: ("lr", *rule.defaults) for name, rule in RULES.items()}
        return Hello(self.name, DTYPES, tuple(OPS), FEATURES, rules=rules, layouts=LAYOUTS)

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
    def run(self, case: Case) -> Result:
        match case:
            case TapeCase():
                return self.run_tape(case)
            case OptimizerCase():
                return self.run_optimizer(case)
            case ShardCase():
                return self.run_shards(case)
            case TrainingCase():
                return self.run_training(case)
            case SearchCase():
                return self.run_search(case)
        raise InvalidCase(f"expected a case, not {type(case).__name__}")

    @abstractmethod
    def run_tape(self, case: TapeCase) -> TapeResult: ...
    @abstractmethod
    def run_optimizer(self, case: OptimizerCase) -> OptimizerResult: ...
    @abstractmethod
    def run_shards(self, case: ShardCase) -> ShardResult: ...
    @abstractmethod
    def run_training(self, case: TrainingCase) -> TrainingResult: ...
    @abstractmethod
    def run_search(self, case: SearchCase) -> SearchResult: ...
