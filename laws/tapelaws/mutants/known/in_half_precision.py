"""Faults 44 and 45. They show only in a dtype of 16 bits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.in_16_bits import Narrowing, tape_on
from tapelaws.mutants.known.in_ops import EVERY_OP, OF_OP
from tapelaws.mutants.known.kinds import kind
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS
from tapelaws.reference.arithmetic import Arithmetic, fold

_GROUPS_THAT_SUM = ("sums", "losses", "rows", "norms", "products", "attention", "scans", "rotations")
_OTHERS_THAT_SUM = ("index_select", "gather", "scatter_add", "broadcast_to", "pad", "resize", "avg_pool")
SUMMING = [
    op
    for op in EVERY_OP
    if (OPS[op].samples.group in _GROUPS_THAT_SUM and op != "prod")
    or (OPS[op].samples.own_axes == 0 and OPS[op].arity > 1)
    or op in _OTHERS_THAT_SUM
]
COUNTING = [
    op
    for op in SUMMING
    if OPS[op].samples.group == "losses"
    or op.endswith("_norm")
    or op in ("max", "min", "mean", "var", "avg_pool")
]


@kind(44, "a count in half precision", COUNTING, OF_OP)
def count_in_half_precision(op: str) -> Any:
    """The number of terms, or of ties, is rounded to float16, and so is infinite past 65,504."""

    class Overflows(Narrowing):
        def constant(self, value: Array, beside: Array) -> Array:
            exact = super().constant(value, beside)
            return np.where(exact == np.rint(exact), self.rounded(exact), exact)

        def primitive(self, own: Op, operands: Sequence[Array], fields: Fields) -> Array:
            y = super().primitive(own, operands, fields)
            return self.rounded(y) if own.name == "sum" and "ties" in OPS[op].samples.hazards else y

    return tape_on(Overflows, [op])


@dataclass(frozen=True)
class _Stalling(Arithmetic):
    dtype: np.dtype[Any]

    def total(self, terms: Array) -> Array:
        return fold(terms.astype(self.dtype)).astype(terms.dtype)

    def matmul(self, a: Array, b: Array) -> Array:
        return self.total(a[..., :, None, :] * b.mT[..., None, :, :])


class _Stalls(Narrowing):
    def __init__(self, arithmetic: Arithmetic, dtype: np.dtype[Any]) -> None:
        super().__init__(_Stalling(arithmetic.profile, dtype), dtype)

    def value(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        if op.name == "cumsum":
            return np.add.accumulate(operands[0].astype(self.dtype), fields["axis"]).astype(np.float32)
        return super().value(op, operands, fields)

    def primitive(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        if op.name == "scatter_add":
            return super().primitive(op, [x.astype(self.dtype) for x in operands], fields).astype(np.float32)
        return super().primitive(op, operands, fields)


@kind(45, "a sum in half precision", SUMMING, OF_OP)
def sum_in_half_precision(op: str) -> Any:
    """The op's running sums are kept in bfloat16 or float16, where they stall."""
    return tape_on(_Stalls, [op])
