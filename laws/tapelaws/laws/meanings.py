"""What the ops mean in real numbers, and their derivatives there. All is worked out in 256 bits."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import mpmath
import numpy as np

from tapelaws.laws.twins import the_cotangent
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter
from tapelaws.ops.record import Op
from tapelaws.ops.registry import op_of

BITS = 256
STEP = mpmath.ldexp(1, -80)
"""A central difference over this is exact for a quadratic, and otherwise wrong by about 2^-160."""


def precise(x: Array) -> Array:
    return np.array(np.frompyfunc(mpmath.mpf, 1, 1)(x.astype(np.float64)), object)


class Meant(Interpreter[Array]):
    """An op that states no meaning means its body."""

    def value(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        return self.primitive(op, operands, fields) if op.meaning else super().value(op, operands, fields)

    def primitive(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        assert op.meaning
        shape = op.shape(*(x.shape for x in operands), **fields)
        if 0 in shape:
            return np.empty(shape, object)
        meaning: Any = partial(op.meaning, **{**op.defaults, **fields})
        if op.samples.group == "elements":
            meaning = np.frompyfunc(meaning, len(operands), 1)
        return np.asarray(meaning(*operands), object)

    def constant(self, value: Array, beside: Array) -> Array:
        return precise(value)

    def summed_to(self, contribution: Array, shape: Shape) -> Array:
        raise NotImplementedError("a meaning is differentiated by differences")


def true_value(case: TapeCase, shifted: tuple[int, int, Any] = (-1, 0, 0)) -> Array:
    """Of a case of one op. `shifted` is a source, one of its elements, and what to add to that."""
    *sources, node = case.nodes
    values, (source, element, shift) = [precise(one.fields["value"]) for one in sources], shifted
    if shift:
        values[source].flat[element] += shift
    return Meant().value(op_of(node), [values[arg] for arg in node.args], node.fields)


def derivatives(case: TapeCase) -> Iterator[tuple[int, int, float]]:
    """For each element of each leaf, the derivative of sum(cotangent * output). At a kink it is NaN."""
    cotangent = precise(the_cotangent(case))
    with mpmath.workprec(BITS):
        here = np.sum(cotangent * true_value(case))
    for k, source in enumerate(case.nodes):
        for element in range(source.fields["value"].size if source.op == "leaf" else 0):
            with mpmath.workprec(BITS):
                above, below = (np.sum(cotangent * true_value(case, (k, element, h))) for h in (STEP, -STEP))
                is_smooth = abs(above - 2 * here + below) <= STEP**1.5
                derivative = float((above - below) / (2 * STEP)) if is_smooth else np.nan
            yield k, element, derivative
