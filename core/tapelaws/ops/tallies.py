"""How long an op's sums are, and how high it counts, read from its body and its derivative."""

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
    terms: int
    """Of its longest sum."""
    count: float
    """Its largest finite constant."""


class _Shaped(NamedTuple):
    shape: Shape


class _OnShapes(Interpreter[_Shaped]):
    def __init__(self) -> None:
        self.terms, self.counts = [1], [0.0]

    def value(self, op: Op, operands: Sequence[_Shaped], fields: Fields) -> _Shaped:
        if op.samples.group == "scans":  # Its body is a tree of additions.
            self.terms.append(operands[0].shape[fields["axis"]])
        return super().value(op, operands, fields)

    def primitive(self, op: Op, operands: Sequence[_Shaped], fields: Fields) -> _Shaped:
        given = [x.shape for x in operands]
        result = op.shape(*given, **fields)
        if op.name == "scatter_add":
            self.terms.append(int(np.bincount(flat_positions(given[0], given[1], **fields)).max(initial=0)))
        elif op.samples.group == "products":
            self.terms.append(given[0][-1])
        return self.summed_to(operands[0], result) if op.name == "sum" else _Shaped(result)

    def constant(self, value: Array, beside: _Shaped) -> _Shaped:
        self.counts.append(float(value.max(initial=0, where=np.isfinite(value))))
        return _Shaped(value.shape)

    def summed_to(self, contribution: _Shaped, shape: Shape) -> _Shaped:
        self.terms.append(prod(contribution.shape) // max(prod(shape), 1))
        return _Shaped(shape)

    def dtype_of(self, held: _Shaped) -> str:
        return "float32"


def tally_of(op: Op, operands: Sequence[Shape], fields: Fields) -> Tally:
    on = _OnShapes()
    y, vjp = on.recorded(op, list(map(_Shaped, operands)), fields)
    vjp(y)
    return Tally(max(on.terms), max(on.counts))
