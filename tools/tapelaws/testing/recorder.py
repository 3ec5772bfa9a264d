"""Records the ops of a spec on a tape whose nodes may differ in dtype."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

import numpy as np

from tapelaws.model.balls import Ball, Precision
from tapelaws.model.tensors import Array, Dtype, finfo
from tapelaws.ops import Op, Tensor
from tapelaws.ops.bounds import bounded
from tapelaws.ops.fields import Fields
from tapelaws.ops.registry import OPS, op_of
from tapelaws.ops.tape_tracing import TapeTracer
from tapelaws.ops.tracing import Variable

NUDGE = 2.0**-30


def mask_value(dtype: Any) -> float:
    """A constant this low stands for -inf, as `finfo.min` and -1e30 do."""
    return -min(float(finfo(dtype).max), Precision.rounding(dtype, rescaled=True).ceiling)


class Recorder(TapeTracer):
    """A kernel need be no more exact than its inputs, so float64 in a spec counts only if one is float64."""

    def __init__(self, inputs: Sequence[Array]) -> None:
        super().__init__()
        self._has_float64 = any(x.dtype == np.float64 for x in inputs)
        self._nudged: list[Ball] = []

    def leaf(self, value: Array) -> Tensor:
        return Tensor(self, self.source("leaf", value))

    def tensor(self, value: Array, dtype: Any) -> Tensor:
        return Tensor(self, self._constant(value, self._counted_as(dtype)))

    def constant(self, value: Array, beside: Variable) -> Variable:
        return self._constant(value, self.dtype_of(beside))

    def _constant(self, value: Array, dtype: Any) -> Variable:
        """One that the dtype does not hold is cast, so that its rounding is a step like any other."""
        exact = value.astype(np.float64)
        exact = np.where(exact <= mask_value(dtype), -np.inf, exact)
        if ((rounded := exact.astype(dtype)) == exact).all():
            return self.source("constant", rounded)
        return self._cast(self.source("constant", exact), dtype)

    def _counted_as(self, dtype: Any) -> Dtype:
        return cast(Dtype, "float32" if dtype == "float64" and not self._has_float64 else dtype)

    def _cast(self, x: Variable, dtype: Dtype) -> Variable:
        return x if self.dtype_of(x) == dtype else super().primitive(OPS["cast"], [x], {"dtype": dtype})

    def primitive(self, op: Op, operands: Sequence[Variable], fields: Fields) -> Variable:
        if op.name == "cast":
            op.shape((), **fields)  # For its errors.
            return self._cast(operands[0], self._counted_as(fields["dtype"]))
        dtype: Any = reduce(_promoted, map(self.dtype_of, operands))
        operands = [self._cast(x, dtype) for x in operands]
        y = super().primitive(op, operands, fields)
        if op.name in ("maximum", "minimum") and (is_same := self._are_one_function(*operands)).any():
            return super().primitive(OPS["where"], [self._constant(is_same, dtype), operands[0], y], {})
        return y

    def _are_one_function(self, a: Variable, b: Variable) -> Array:
        """Where two operands stay tied when the inputs are nudged, as in PPO's clipped loss.

        Each share of such a tie may be anything, but every split gives the same gradient.
        """
        precision = Precision.rounding("float64", rescaled=True)
        with np.errstate(all="ignore"):
            for node in self.nodes[len(self._nudged) :]:
                operands = [self._nudged[k] for k in node.args]
                if node.op == "cast":
                    value = operands[0]
                elif node.op == "stop_gradient":  # It must not stay tied with what it is a copy of.
                    value = precision.given(operands[0].mid * (1 + NUDGE) + NUDGE)
                elif operands:
                    value = bounded(op_of(node), operands, node.fields)[0]
                else:
                    given = node.fields["value"].astype(np.float64)
                    noise = np.random.default_rng(len(self._nudged)).uniform(1, 2, given.shape)
                    value = precision.given(given + (node.op == "leaf") * NUDGE * noise * (1 + abs(given)))
                self._nudged.append(value)
        first, second = self._nudged[a.id], self._nudged[b.id]
        return np.asarray((first.mid == second.mid) & first.is_bounded & second.is_bounded)


def _promoted(first: Any, second: Any) -> Any:
    return first if first == second else "float64" if "float64" in (first, second) else "float32"
