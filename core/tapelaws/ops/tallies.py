"""How long an op's sums are, how high it counts and how much it holds, read from its body and derivative."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter
from tapelaws.ops.library.indexing import flat_positions
from tapelaws.ops.record import Op


class Tally(NamedTuple):
    """Stands for a tensor, and says what has gone into it."""

    shape: Shape
    terms: int = 0
    """Of the longest sum."""
    constant: float = 0
    """The largest finite one."""
    elements: int = 0
    """Of the largest tensor that is computed."""


def _joined(shape: Shape, parts: Sequence[Tally], terms: int = 0) -> Tally:
    return Tally(
        shape,
        max(terms, *(x.terms for x in parts)),
        max(x.constant for x in parts),
        max(prod(shape), *(x.elements for x in parts)),
    )


class _OnTallies(Interpreter[Tally]):
    def value(self, op: Op, operands: Sequence[Tally], fields: Fields) -> Tally:
        y = super().value(op, operands, fields)
        # The body of a scan is a tree of additions.
        return _joined(y.shape, [y], y.shape[fields["axis"]]) if op.samples.group == "scans" else y

    def primitive(self, op: Op, operands: Sequence[Tally], fields: Fields) -> Tally:
        given = [x.shape for x in operands]
        shape = op.shape(*given, **fields)
        if op.name == "sum":
            return self.summed_to(operands[0], shape)
        if op.name == "scatter_add":
            landed = np.bincount(flat_positions(given[0], given[1], **fields))
            return _joined(shape, operands, int(landed.max(initial=0)))
        return _joined(shape, operands, given[0][-1] if op.samples.group == "products" else 0)

    def constant(self, value: Array, beside: Tally) -> Tally:
        return Tally(value.shape, 0, float(value.max(initial=0, where=np.isfinite(value))))

    def summed_to(self, contribution: Tally, shape: Shape) -> Tally:
        return _joined(shape, [contribution], prod(contribution.shape) // max(prod(shape), 1))

    def dtype_of(self, held: Tally) -> str:
        return "float32"


def tally_of(op: Op, operands: Sequence[Shape], fields: Fields) -> Tally:
    """Of its value and all that it sends."""
    y, vjp = _OnTallies().recorded(op, list(map(Tally, operands)), fields)
    return _joined(y.shape, [y, *(part for _, part in vjp(Tally(y.shape)))])


def most_elements(op: Op, operands: Sequence[Shape], fields: Fields) -> int:
    """Of any tensor on the way to its value, such as the windows of a convolution."""
    return _OnTallies().value(op, list(map(Tally, operands)), fields).elements
