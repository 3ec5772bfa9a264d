"""What each primitive computes, an element at a time. A NumPy operator here is one rounding an element."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import mpmath
import numpy as np

from tapelaws.laws.chain import chained, starting_slots
from tapelaws.laws.movement import ORIGINS, moved, scattered
from tapelaws.laws.sums import Float, Order, nearest, per_element
from tapelaws.model.cases import Program
from tapelaws.model.tensors import Array, Shape, Slot
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter, Vjp
from tapelaws.ops.record import Op
from tapelaws.reference import elementary, error_function, powers, trigonometric

# Past this, each float32 function that has a limit is at it.
SATURATED = 200


def each(function: Callable[..., Any], *operands: Array) -> Array:
    together = np.broadcast(*operands)
    return np.array([function(*elements) for elements in together], operands[0].dtype).reshape(together.shape)


def elementary_function(
    steps: Callable[[Array], Array], is_ordinary: Callable[[Float], bool], x: Array
) -> Array:
    """In float32 the true value, correctly rounded. In float64 only the specification's steps can say which
    neighbour of the true value it is; `meaning.exp` and its like hold those steps to mpmath."""
    name = steps.__name__

    def rounded(element: Float) -> Any:
        if not is_ordinary(element):
            return (getattr(np, name, None) or getattr(math, name))(element)  # IEEE 754 fixes these.
        with mpmath.workprec(100):
            mantissa, exponent = mpmath.frexp(getattr(mpmath, name)(float(element)))
            return nearest(Fraction(int(mantissa * 2**100), 2**100) * Fraction(2) ** exponent, "float32")

    return each(rounded, x) if x.dtype == np.float32 else np.asarray(steps(x))


def power(base: Array, exponent: Array) -> Array:
    """C fixes its special values, and the specification's steps the others."""
    operands = np.broadcast_arrays(base, exponent)
    is_special = np.any([(x == 0) | ~np.isfinite(x) for x in operands], 0) | (abs(base) == 1)
    return np.where(is_special, each(np.power, *operands), powers.power(base, exponent))


def sorted_by(x: Array, keys: Array, descending: bool, inverse: bool) -> Array:
    def rank(key: Float) -> tuple[bool, float]:
        return (True, 0) if np.isnan(key) else (False, float(key))

    y = np.empty_like(x)
    for row in np.ndindex(x.shape[:-1]):
        ranks = list(map(rank, keys[row]))
        for place, origin in enumerate(sorted(range(len(ranks)), key=ranks.__getitem__, reverse=descending)):
            y[row][origin if inverse else place] = x[row][place if inverse else origin]
    return y


def reduced(reduce: Callable[[list[Float]], Float], x: Array, axes: Shape | None, keepdims: bool) -> Array:
    gone = [axis % max(x.ndim, 1) for axis in axes or range(x.ndim)]
    kept = per_element(reduce, x, tuple(1 if axis in gone else extent for axis, extent in enumerate(x.shape)))
    return kept if keepdims else kept.reshape([n for axis, n in enumerate(x.shape) if axis not in gone])


def height(element: Float) -> tuple[bool, Float, bool]:
    return bool(np.isnan(element)), element, not np.signbit(element)


ANY_ORDER: Mapping[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda x: np.copysign(x, np.where(np.signbit(x), 1, -1).astype(x.dtype)),
    "less": partial(each, lambda a, b: a < b),
    "less_equal": partial(each, lambda a, b: a < b or a == b),
    "equal": partial(each, lambda a, b: a <= b <= a),
    "where": partial(each, lambda condition, a, b: b if condition == 0 else a),
    "relu": partial(each, lambda x: 0 if x < 0 else x),
    "sqrt": np.sqrt,
    "exp": partial(elementary_function, elementary.exp, lambda x: abs(x) < SATURATED),
    "log": partial(elementary_function, elementary.log, lambda x: 0 < x < np.inf and x != 1),
    "tanh": partial(elementary_function, elementary.tanh, lambda x: 0 < abs(x) < SATURATED),
    "sin": partial(elementary_function, trigonometric.sin, lambda x: 0 < abs(x) < np.inf),
    "cos": partial(elementary_function, trigonometric.cos, lambda x: abs(x) < np.inf),
    "erf": partial(elementary_function, error_function.erf, lambda x: 0 < abs(x) < SATURATED),
    "log1p": partial(elementary_function, powers.log1p, lambda x: -1 < x < np.inf and x != 0),
    "expm1": partial(elementary_function, powers.expm1, lambda x: 0 < abs(x) < SATURATED),
    "power": power,
    "cast": lambda x, dtype: np.array(x, dtype),
    "sort_by": sorted_by,
    "max": partial(reduced, partial(max, key=height)),
    "scatter_add": scattered,
    **{name: partial(moved, name) for name in ORIGINS},
}
IN_ORDER: Mapping[str, Callable[..., Array]] = {
    "sum": lambda order, x, **fields: reduced(order.total, x, **fields),
    "matmul": lambda order, a, b: order.product(a, b.mT),
    "matmul_nt": lambda order, x, w: order.product(x, w),
}


class ByTheLaws(Interpreter[Array]):
    """Works out a body or a derivative from the statements above, and a sweep from the chain rule."""

    def __init__(self, order: Order) -> None:
        self.order = order

    def primitive(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        if op.name in IN_ORDER:
            return IN_ORDER[op.name](self.order, *operands, **fields)
        return np.asarray(ANY_ORDER[op.name](*operands, **fields))

    def constant(self, value: Array, beside: Array) -> Array:
        return value.astype(beside.dtype)

    def summed_to(self, contribution: Array, shape: Shape) -> Array:
        return self.order.shrink(contribution, shape)

    def swept(self, body: Program, vjps: dict[int, Vjp[Array]], g: Array) -> Sequence[Slot]:
        def sent(k: int, g: Array) -> list[tuple[int, Array]]:
            args = body.nodes[k - body.inputs].args
            return [(args[position], part) for position, part in vjps[k](g)] if args else []

        size, [output] = body.inputs + len(body.nodes), body.outputs
        entries = [partial(sent, k) for k in range(body.inputs, size)]
        return chained(entries, starting_slots(output, g, size - 1 - output), size)
