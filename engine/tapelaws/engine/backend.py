"""The engine as a backend, which is how the laws reach it."""

from dataclasses import dataclass

from tapelaws.engine import _native
from tapelaws.model.backend import Hello, supports_everything
from tapelaws.model.cases import Backward, Node, Sweep, TapeCase, TapeResult
from tapelaws.model.playback import play
from tapelaws.model.tensors import Array, Slot


@dataclass(frozen=True)
class EngineBackend:
    device: _native.Device

    def hello(self) -> Hello:
        return supports_everything(self.device.name)

    def run(self, case: TapeCase) -> TapeResult:
        return play(case, _Recorder(_native.Tape(self.device, case.profile == "fast")))


@dataclass(frozen=True)
class _Recorder:
    tape: _native.Tape

    def record(self, node: Node) -> None:
        """Each op is the method of its name, on its first operand or else on the tape."""
        operands = [self.tape._node(k) for k in node.args]
        getattr(operands[0] if operands else self.tape, node.op)(*operands[1:], **node.stored_fields())

    def backward(self, step: Backward) -> None:
        self.tape._node(step.output).backward(step.seed)

    def sweep(self, step: Sweep) -> None:
        self.tape._sweep(step.slots, step.count, step.floor)

    def zero_grad(self) -> None:
        self.tape.zero_grad()

    def values(self) -> list[Array]:
        return [tensor.value for tensor in self._tensors()]

    def grads(self, dense: bool) -> list[Slot]:
        return [tensor.grad_or_zeros() if dense else tensor.grad for tensor in self._tensors()]

    def _tensors(self) -> list[_native.Tensor]:
        return [self.tape._node(k) for k in range(len(self.tape))]
