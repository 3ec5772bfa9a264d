"""The value of each primitive. Every NumPy operator here is one rounding an element.

Composites and VJPs are stated in `tapelaws.ops`, and computed from these.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tapelaws.model import shapes
from tapelaws.model.tensors import Array, Shape, dtype_name
from tapelaws.ops.fields import Fields, Integers
from tapelaws.ops.interpreter import Interpreter, Vjp
from tapelaws.ops.record import Op
from tapelaws.reference import elementary, error_function, powers, trigonometric
from tapelaws.reference.arithmetic import Arithmetic

Sent: TypeAlias = list[tuple[int, Array]]
Recorded: TypeAlias = tuple[Array, Vjp[Array]]


def source(_: Arithmetic, value: Array, shape: Shape | None) -> Array:
    return value.copy().reshape(value.shape if shape is None else shape)


def sum_(ar: Arithmetic, x: Array, axes: Integers | None, keepdims: bool) -> Array:
    return ar.sum(x, shapes.reduced_axes(x.ndim, axes)).reshape(shapes.reduction(x.shape, axes, keepdims))


def max_(_: Arithmetic, x: Array, axes: Integers | None, keepdims: bool) -> Array:
    gone = shapes.reduced_axes(x.ndim, axes)
    most = x.max(gone, keepdims=keepdims)
    # NumPy may give either zero as the maximum of both. Here +0.0 is the larger.
    has_no_sign = (~np.signbit(x)).any(gone, keepdims=keepdims)
    return np.asarray(np.where(most == 0, np.where(has_no_sign, abs(most), -abs(most)), most))


def slice_(_: Arithmetic, x: Array, axis: int, start: int, stop: int, step: int) -> Array:
    return np.array(x[(*[slice(None)] * (axis % x.ndim), slice(start, stop, step))])


def scatter_add(_: Arithmetic, base: Array, source: Array, axis: int, indices: Integers) -> Array:
    totals = np.zeros_like(base)
    if source.size:
        places: list[Any] = list(np.indices(source.shape, sparse=True))
        places[axis] = np.reshape(indices, source.shape)
        np.add.at(totals, tuple(places), source)  # One at a time, in row-major order.
    return np.asarray(base + totals)


def sort_by(_: Arithmetic, x: Array, keys: Array, descending: bool, inverse: bool) -> Array:
    is_nan = np.isnan(keys)
    order = np.lexsort((-keys, ~is_nan) if descending else (keys, is_nan))
    return np.take_along_axis(x, np.argsort(order) if inverse else order, -1)


VALUES: Mapping[str, Callable[..., Any]] = {
    "leaf": source,
    "constant": source,
    "add": lambda _, a, b: a + b,
    "sub": lambda _, a, b: a - b,
    "mul": lambda _, a, b: a * b,
    "div": lambda _, a, b: a / b,
    "neg": lambda _, x: -x,
    "less": lambda _, a, b: (a < b).astype(a.dtype),
    "less_equal": lambda _, a, b: (a <= b).astype(a.dtype),
    "equal": lambda _, a, b: (a == b).astype(a.dtype),
    "where": lambda _, condition, a, b: np.where(condition != 0, a, b),
    "relu": lambda _, x: np.where(x < 0, 0, x),
    "sqrt": lambda _, x: np.sqrt(x),
    "exp": lambda _, x: elementary.exp(x),
    "log": lambda _, x: elementary.log(x),
    "tanh": lambda _, x: elementary.tanh(x),
    "sin": lambda _, x: trigonometric.sin(x),
    "cos": lambda _, x: trigonometric.cos(x),
    "erf": lambda _, x: error_function.erf(x),
    "log1p": lambda _, x: powers.log1p(x),
    "expm1": lambda _, x: powers.expm1(x),
    "power": lambda _, base, exponent: powers.power(base, exponent),
    "cast": lambda _, x, dtype: x.astype(dtype),
    "sort_by": sort_by,
    "sum": sum_,
    "max": max_,
    "matmul": lambda ar, a, b: ar.matmul(a, b),
    "matmul_nt": lambda ar, x, w: ar.matmul(x, w.mT),
    "reshape": lambda _, x, shape: x.reshape(shape),
    "transpose": lambda _, x, axes: x.transpose(axes).copy(),
    "broadcast_to": lambda _, x, shape: np.broadcast_to(x, shape).copy(),
    "slice": slice_,
    "concat": lambda _, *parts, axis: np.concatenate(parts, axis),
    "index_select": lambda _, x, axis, indices: x.take(np.array(indices, np.int64), axis),
    "scatter_add": scatter_add,
}


class OnArrays(Interpreter[Array]):
    def __init__(self, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic

    def primitive(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        return np.asarray(VALUES[op.name](self.arithmetic, *operands, **fields))

    def constant(self, value: Array, beside: Array) -> Array:
        return value.astype(beside.dtype)

    def dtype_of(self, held: Array) -> str:
        return dtype_name(held.dtype)

    def summed_to(self, contribution: Array, shape: Shape) -> Array:
        return self.arithmetic.sum_to(contribution, shape)
