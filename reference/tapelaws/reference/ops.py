"""Each op's value, with its VJP beside it. Every NumPy operator here is one rounding a cell.

A rule returns the value and a function from the node's gradient to what the node sends: pairs of an
operand's position and a contribution, in the order of delivery.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tapelaws.model import shapes
from tapelaws.model.tensors import Array, Shape
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.elementary import exp, log

Sent: TypeAlias = list[tuple[int, Array]]
Vjp: TypeAlias = Callable[[Array], Sent]
Recorded: TypeAlias = tuple[Array, Vjp]
Rule: TypeAlias = Callable[..., Recorded]


def source(_: Arithmetic, value: Array, shape: Shape | None = None) -> Recorded:
    return value.copy().reshape(value.shape if shape is None else shape), lambda g: []


def add(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    return a + b, lambda g: [(0, ar.sum_to(g, a.shape)), (1, ar.sum_to(g, b.shape))]


def sub(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    return a - b, lambda g: [(0, ar.sum_to(g, a.shape)), (1, ar.sum_to(-g, b.shape))]


def mul(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    return a * b, lambda g: [(0, ar.sum_to(g * b, a.shape)), (1, ar.sum_to(g * a, b.shape))]


def relu(_: Arithmetic, x: Array) -> Recorded:
    return np.where(x < 0, 0, x), lambda g: [(0, np.where(x <= 0, 0, g))]


def sum_(ar: Arithmetic, x: Array, axes: Sequence[int] | None = None, keepdims: bool = False) -> Recorded:
    value = ar.sum(x, shapes.reduced_axes(x.ndim, axes)).reshape(shapes.reduction(x.shape, axes, keepdims))
    kept_shape = shapes.reduction(x.shape, axes, keepdims=True)
    return value, lambda g: [(0, np.broadcast_to(g.reshape(kept_shape), x.shape).copy())]


def matmul(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    return ar.matmul(a, b), lambda g: [
        (0, ar.sum_to(ar.matmul(g, b.mT), a.shape)),
        (1, ar.sum_to(ar.matmul(a.mT, g), b.shape)),
    ]


def matmul_nt(ar: Arithmetic, x: Array, w: Array) -> Recorded:
    return ar.matmul(x, w.mT), lambda g: [
        (0, ar.sum_to(ar.matmul(g, w), x.shape)),
        (1, ar.sum_to(ar.matmul(g.mT, x), w.shape)),
    ]


def mse_loss(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    d, e = a - b, b - a  # e is not -d: where a equals b, both are +0.0.
    count, two_over_count = a.dtype.type(d.size), a.dtype.type(2 / np.float64(d.size))
    return ar.sum(d * d) / count, lambda g: [
        (0, ar.sum_to((two_over_count * d) * g, a.shape)),
        (1, ar.sum_to((two_over_count * e) * g, b.shape)),
    ]


def log_probabilities(ar: Arithmetic, logits: Array) -> Array:
    z = logits - logits.max(axis=1, keepdims=True, initial=-np.inf)
    return np.asarray(z - log(ar.sum(exp(z), [1]))[:, None])


def cross_entropy(ar: Arithmetic, logits: Array, targets: Sequence[int]) -> Recorded:
    rows, classes = logits.shape
    count = logits.dtype.type(rows)
    log_p = log_probabilities(ar, logits)
    at_target = np.zeros(logits.shape, bool)
    at_target[range(rows), list(targets)] = True

    def vjp(g: Array) -> Sent:
        q = -(g / count)
        r = q if classes == 1 else q + 0  # A row's sum of q and its zeros, which turns -0.0 into +0.0.
        return [(0, np.where(at_target, q, 0)), (0, -(exp(log_p) * r))]

    return ar.sum(np.where(at_target, -log_p, 0)) / count, vjp


RULES: Mapping[str, Rule] = {
    "leaf": source,
    "constant": source,
    "add": add,
    "sub": sub,
    "mul": mul,
    "relu": relu,
    "sum": sum_,
    "matmul": matmul,
    "matmul_nt": matmul_nt,
    "mse_loss": mse_loss,
    "cross_entropy": cross_entropy,
}
