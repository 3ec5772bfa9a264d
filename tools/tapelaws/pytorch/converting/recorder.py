"""Records our ops as steps. It folds the views that PyTorch takes for free, since each would be a copy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapelaws.model.tensors import DTYPES, Array, Shape
from tapelaws.ops import Op, Tensor
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter
from tapelaws.ops.registry import OPS
from tapelaws.pytorch.converting.program import Step, on_the_tape


class Recorder(Interpreter[Step]):
    def __init__(self) -> None:
        self.steps: list[Step] = []

    def tensor(
        self, shape: Sequence[int], dtype: str, compute: Callable[..., Any], *operands: Tensor
    ) -> Tensor:
        return Tensor(self, self._added(Step(tuple(shape), dtype, compute, [x._held for x in operands])))

    def literal(self, value: Array, dtype: str) -> Tensor:
        with np.errstate(over="ignore"):
            rounded = value.astype(dtype)
        return self.tensor(value.shape, dtype, lambda run: run.tape.constant(rounded))

    def constant(self, value: Array, beside: Step) -> Step:
        step: Step = self.literal(value, beside.dtype)._held
        return step

    def value(self, op: Op, operands: Sequence[Step], fields: Fields) -> Step:
        x = operands[0]
        if op.name == "reshape":
            return self._reshaped(x, op.shape(x.shape, **fields))
        if op.name == "transpose":
            return self._transposed(
                x, op.shape(x.shape, **fields), [axis % len(x.shape) for axis in fields["axes"]]
            )
        if op.name == "matmul" and _swaps_the_last_axes(operands[1]):
            return self.primitive(OPS["matmul_nt"], [x, operands[1].operands[0]], {})
        if op.name == "stop_gradient" and x.op == op.name:
            return x
        return self.primitive(op, operands, fields)

    def primitive(self, op: Op, operands: Sequence[Step], fields: Fields) -> Step:
        shape = op.shape(*[x.shape for x in operands], **fields)
        dtype = fields["dtype"] if op.name == "cast" else operands[0].dtype
        return self._added(
            Step(
                shape, dtype, lambda _, *tensors: on_the_tape(op, tensors, fields), operands, op.name, fields
            )
        )

    def summed_to(self, contribution: Step, shape: Shape) -> Step:
        raise AssertionError("the engine sweeps its own tape")

    def _reshaped(self, x: Step, shape: Shape) -> Step:
        if x.shape != shape and x.op == "reshape":
            x = x.operands[0]
        return x if x.shape == shape else self.primitive(OPS["reshape"], [x], {"shape": shape})

    def _transposed(self, x: Step, shape: Shape, axes: list[int]) -> Step:
        if x.op == "transpose":
            x, axes = x.operands[0], [x.fields["axes"][axis] for axis in axes]
        moved = [axis for axis in axes if x.shape[axis] != 1]
        if moved == sorted(moved):
            return self._reshaped(x, shape)
        return self.primitive(OPS["transpose"], [x], {"axes": tuple(axes)})

    def _added(self, step: Step) -> Step:
        if step.dtype not in DTYPES:
            raise NotImplementedError(f"the engine has no {step.dtype}")
        self.steps.append(step)
        return step


def _swaps_the_last_axes(x: Step) -> bool:
    rank = len(x.shape)
    return x.op == "transpose" and x.fields["axes"] == (*range(rank - 2), rank - 1, rank - 2)
