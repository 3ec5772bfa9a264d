"""The reference, with roundings to a 16-bit dtype inside its ops and steps. Some are right, and some not."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tapelaws.model.cases import Node
from tapelaws.model.optimizers.record import Buffers, Options
from tapelaws.model.tensors import HALF_DTYPES, Array, Shape, widened
from tapelaws.mutants.regrouped_steps import AsPyTorch
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, op_of
from tapelaws.ops.tracing import traced
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.optimizers import Member, Optimizer
from tapelaws.reference.parameters import Parameter
from tapelaws.reference.primitives import OnArrays, Recorded
from tapelaws.reference.tape import ReferenceTape


class Narrowing(OnArrays):
    """It is given float32 arrays, and is told which dtype they were widened from."""

    def __init__(self, arithmetic: Arithmetic, dtype: np.dtype[Any]) -> None:
        super().__init__(arithmetic)
        self.dtype = dtype

    def rounded(self, x: Array) -> Array:
        return np.asarray(x.astype(self.dtype), np.float32)


def tape_on(
    interpreter: type[Narrowing], ops: Collection[str] = OPS, otherwise: type[ReferenceTape] = ReferenceTape
) -> type[ReferenceTape]:
    class Tape(otherwise):  # type: ignore[misc, valid-type]
        def evaluate(self, node: Node, operands: Sequence[Array]) -> Recorded:
            dtype = self.entries[node.args[0]].value.dtype if node.args else np.dtype(float)
            if dtype.name not in HALF_DTYPES or node.op not in ops or node.op == "cast":
                usual: Recorded = super().evaluate(node, operands)
                return usual
            return interpreter(self.arithmetic, dtype).recorded(op_of(node), operands, node.fields)

    return Tape


class StepByStep(Narrowing):
    """It is right: each step of a formula rounds, but no sum stalls, and no sum or count overflows."""

    def value(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        if op.samples.group == "scans":  # Its body is a tree of additions.
            return self.rounded(OnArrays(self.arithmetic).value(op, operands, fields))
        return super().value(op, operands, fields)

    def primitive(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        y = super().primitive(op, operands, fields)
        if op.samples.group == "movement" and op.name != "scatter_add":
            return y
        return self._unless_too_large(y) if op.name == "sum" else self.rounded(y)

    def constant(self, value: Array, beside: Array) -> Array:
        return self._unless_too_large(super().constant(value, beside))

    def summed_to(self, contribution: Array, shape: Shape) -> Array:
        return self.rounded(super().summed_to(contribution, shape))

    def _unless_too_large(self, x: Array) -> Array:
        return np.where(np.isinf(rounded := self.rounded(x)), x, rounded)


class ThroughItsSteps(StepByStep):
    """It is right too. In bfloat16 these ops have no derivative of their own, so even a softmax's shift is
    differentiated. In float16 that would be a fault: on a long row, the share of the total underflows."""

    def recorded(self, op: Op, operands: Sequence[Array], fields: Fields) -> Recorded:
        is_swept = (
            op.name in ("softmax", "log_softmax", "layer_norm", "mse_loss") and self.dtype == "bfloat16"
        )
        if is_swept and operands[0].size:
            return self.played(traced(op, [x.shape for x in operands], fields).body, operands)
        return super().recorded(op, operands, fields)


class RoundsEachStep(Optimizer):
    """It is right: every operator is in the parameter's dtype, and scalars are rounded where they meet it."""

    def update_one(self, parameter: Parameter, grad: Array, member: Member) -> Member:
        self._dtype = grad.dtype
        return super().update_one(parameter, grad, member)

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: Options) -> Array:
        kept |= {name: buffer.astype(self._dtype) for name, buffer in kept.items()}
        o = Options(**vars(o) | {name: self._in_float32(getattr(o, name)) for name in ("sum", "matmul")})
        return super().new_value(p.astype(self._dtype), g.astype(self._dtype), kept, t, lr, o)

    def _in_float32(self, function: Callable[..., Array]) -> Callable[..., Array]:
        """Sums are never kept in 16 bits."""
        return lambda *given: function(*(widened(x) if hasattr(x, "dtype") else x for x in given)).astype(
            self._dtype
        )


class RoundsEachOfPyTorchsSteps(RoundsEachStep, AsPyTorch):
    pass
