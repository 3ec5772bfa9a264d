"""A micrograd-sized autodiff engine, and the few lines that make it a backend.

tapelaws certify examples/tiny_autodiff.py:backend
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapelaws.backends import from_ops

Vjp = Callable[[Any], Any]


class Tensor:
    def __init__(self, value: Any, parents: Sequence[tuple["Tensor", Vjp]] = ()) -> None:
        self.value, self.parents = np.asarray(value), parents
        self.grad: Any = None

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value.__array__(*args, **kwargs)

    def __add__(self, other: "Tensor") -> "Tensor":
        return Tensor(self.value + other.value, [(self, lambda g: g), (other, lambda g: g)])

    def __mul__(self, other: "Tensor") -> "Tensor":
        a, b = self.value, other.value
        return Tensor(a * b, [(self, lambda g: g * b), (other, lambda g: g * a)])

    def __matmul__(self, other: "Tensor") -> "Tensor":
        a, b = self.value, other.value
        return Tensor(a @ b, [(self, lambda g: g @ b.mT), (other, lambda g: a.mT @ g)])

    def relu(self) -> "Tensor":
        return Tensor(np.maximum(self.value, 0), [(self, lambda g: np.where(self.value > 0, g, 0))])

    def tanh(self) -> "Tensor":
        y = np.tanh(self.value)
        return Tensor(y, [(self, lambda g: g * (1 - y * y))])

    def sum(self, axes: tuple[int, ...], keepdims: bool) -> "Tensor":
        kept = self.value.sum(axes, keepdims=True)
        value = kept if keepdims else kept.squeeze(axes)
        return Tensor(value, [(self, lambda g: np.broadcast_to(g.reshape(kept.shape), self.value.shape))])

    def backward(self, cotangent: Any) -> None:
        """A node sends its gradient once all its consumers have sent theirs."""
        waiting, unvisited = {self: 0}, [self]
        while unvisited:
            for parent, _ in unvisited.pop().parents:
                if parent not in waiting:
                    unvisited.append(parent)
                waiting[parent] = waiting.get(parent, 0) + 1
        grads, ready = {self: cotangent}, [self]
        while ready:
            node = ready.pop()
            node.grad = grads[node] if node.grad is None else node.grad + grads[node]
            for parent, vjp in node.parents:
                grads[parent] = grads.get(parent, 0) + unbroadcast(vjp(grads[node]), parent.value.shape)
                waiting[parent] -= 1
                if waiting[parent] == 0:
                    ready.append(parent)


def unbroadcast(g: Any, shape: tuple[int, ...]) -> Any:
    g = g.sum(tuple(range(g.ndim - len(shape))))
    return g.sum(tuple(axis for axis, extent in enumerate(shape) if extent == 1), keepdims=True)


OPS: dict[str, Callable[..., Tensor]] = {
    "leaf": Tensor,
    "add": Tensor.__add__,
    "mul": Tensor.__mul__,
    "matmul": Tensor.__matmul__,
    "relu": Tensor.relu,
    "tanh": Tensor.tanh,
    "sum": Tensor.sum,
}


def gradients(forward: Callable[..., list[Tensor]], leaves: list[Tensor], cotangents: list[Any]) -> Any:
    outputs = forward(*leaves)
    for output, cotangent in zip(outputs, cotangents, strict=True):
        output.backward(cotangent)
    return outputs, [leaf.grad for leaf in leaves]


backend = from_ops("tiny_autodiff", OPS, gradients, dtypes=["float32", "float64"])
