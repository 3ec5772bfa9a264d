"""The reference tape behind the engine's way of calling it, so that one model runs on both."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tapelaws.model.cases import Backward, Node
from tapelaws.model.tensors import Array
from tapelaws.ops.registry import OPS, SHORTHANDS
from tapelaws.reference.parameters import Parameter
from tapelaws.reference.tape import ReferenceTape


class Tape:
    def __init__(self, nodes: ReferenceTape) -> None:
        self.nodes = nodes
        self.bound: list[tuple[int, Parameter]] = []

    def record(self, op: str, *operands: "Tensor", **fields: Any) -> "Tensor":
        self.nodes.record(Node(op, tuple(operand.node for operand in operands), fields))
        return Tensor(self, len(self.nodes.entries) - 1)

    def leaf(self, parameter: Parameter) -> "Tensor":
        tensor = self.record("leaf", value=parameter.value)
        self.bound.append((tensor.node, parameter))
        return tensor

    def constant(self, value: Array) -> "Tensor":
        return self.record("constant", value=value)


@dataclass(frozen=True)
class Tensor:
    tape: Tape
    node: int

    @property
    def value(self) -> Array:
        return self.tape.nodes.entries[self.node].value

    def backward(self) -> None:
        """Each parameter accumulates what this pass brings to its leaves, newest leaf first."""
        nodes = self.tape.nodes
        nodes.zero_grad()
        nodes.backward(Backward(self.node))
        for leaf, parameter in reversed(self.tape.bound):
            if (gradient := nodes.lasting[leaf]) is not None:
                parameter.grad = nodes.accumulate(parameter.grad, gradient)

    def __getattr__(self, op: str) -> Callable[..., "Tensor"]:
        """Each op is a method, which takes the other operands and then its fields by name."""
        if op not in OPS and op not in SHORTHANDS:
            raise AttributeError(op)
        return partial(self.tape.record, op, self)

    def __add__(self, other: "Tensor") -> "Tensor":
        return self.add(other)

    def __mul__(self, other: "Tensor") -> "Tensor":
        return self.mul(other)

    def __matmul__(self, other: "Tensor") -> "Tensor":
        return self.matmul(other)
