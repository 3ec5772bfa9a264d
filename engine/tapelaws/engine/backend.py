"""The engine as a backend, which is how the laws reach it."""

from dataclasses import dataclass, field
from typing import Any

from tapelaws.drivers import optimizers, searches, shards, tapes, training
from tapelaws.drivers.backend import CompleteBackend
from tapelaws.engine import _native, optim
from tapelaws.engine.composites import apply_op
from tapelaws.engine.optim.classes import LeafOptimizer
from tapelaws.model import shapes
from tapelaws.model.cases import Backward, Node, Sweep, TapeCase, TapeResult
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult
from tapelaws.model.optimizers import BUILT_IN, OPTIMIZERS
from tapelaws.model.refusals import UnknownNode, Unsupported
from tapelaws.model.search_cases import SearchCase, SearchResult
from tapelaws.model.shard_cases import ShardCase, ShardResult
from tapelaws.model.tensors import Array, Profile, Slot
from tapelaws.model.training_cases import TrainingCase, TrainingResult
from tapelaws.ops.registry import op_of
from tapelaws.ops.tracing import written_out
from tapelaws.shards import ShardReader


class EngineBackend(CompleteBackend):
    def __init__(self, device: _native.Device) -> None:
        self.device, self.name = device, device.name
        self.kit = optimizers.Kit(
            parameter=self._parameter,
            computed_tensor=lambda: self.new_tape("strict").leaf(1.0).relu(),
            optimizer=_optimizer,
            multi_optimizer=optim.MultiOptimizer,
            scaler=optim.GradScaler,
            clip_grad_norm=optim.clip_grad_norm,
            schedules={name: getattr(optim.schedules, name) for name in optim.schedules.__all__},
        )

    def has_optimizer(self, name: str) -> bool:
        return name in BUILT_IN

    def run_tape(self, case: TapeCase) -> TapeResult:
        return tapes.play(case, _Recorder(self.new_tape(case.profile)))

    def run_optimizer(self, case: OptimizerCase) -> OptimizerResult:
        return optimizers.play(case, self.kit)

    def run_shards(self, case: ShardCase) -> ShardResult:
        return shards.play(case, _reader)

    def run_training(self, case: TrainingCase) -> TrainingResult:
        return training.play(case, self, ShardReader)

    def run_search(self, case: SearchCase) -> SearchResult:
        return searches.play(case)

    def new_tape(self, profile: Profile) -> _native.Tape:
        return _native.Tape(self.device, profile == "fast")

    def _parameter(self, value: Array) -> _native.Parameter:
        parameter = _native.Parameter(value)
        self.new_tape("strict").leaf(parameter)  # This moves it to the device.
        return parameter


def _reader(*arguments: Any, start: int, **settings: Any) -> ShardReader:
    reader = ShardReader(*arguments, **settings)
    reader.seek((0, start, 0))
    return reader


def _optimizer(rule: str, params: Any, **options: Any) -> LeafOptimizer:
    if rule not in BUILT_IN:
        raise Unsupported(f"the engine has no kernel for {OPTIMIZERS[rule].title}; the reference runs it")
    optimizer: LeafOptimizer = getattr(optim, OPTIMIZERS[rule].title)(params, **options)
    return optimizer


@dataclass(frozen=True)
class _Recorder:
    tape: _native.Tape
    tensors: list[_native.Tensor] = field(default_factory=list)

    def record(self, node: Node) -> None:
        if not node.args:
            self.tensors.append(getattr(self.tape, node.op)(**node.stored_fields()))
            return
        if node.op == "reshape":
            shapes.allowed(node.fields["shape"])  # The method takes a -1, which a case may not have.
        for part in written_out(node, [self._tensor(k).shape for k in node.args], len(self.tensors)):
            operands = [self.tensors[k] for k in part.args]
            (op := op_of(part)).require_no_bools(part.fields)
            self.tensors.append(apply_op(operands[0], op, operands, part.fields))

    def backward(self, step: Backward) -> None:
        self._tensor(step.output).backward(step.seed)

    def sweep(self, step: Sweep) -> None:
        self.tape._sweep(step.slots, step.count, step.floor)

    def zero_grad(self) -> None:
        self.tape.zero_grad()

    def values(self) -> list[Array]:
        return [tensor.value for tensor in self.tensors]

    def grads(self, dense: bool) -> list[Slot]:
        return [tensor.grad_or_zeros() if dense else tensor.grad for tensor in self.tensors]

    def _tensor(self, node: int) -> _native.Tensor:
        if not 0 <= node < len(self.tensors):
            raise UnknownNode(f"node {node} is not on this tape of {len(self.tensors)} nodes")
        return self.tensors[node]
