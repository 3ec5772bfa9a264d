"""An op on balls: by its own bound where it states one, and otherwise through its body and derivative."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter, Vjp
from tapelaws.ops.record import Op

Bounded: TypeAlias = tuple[Ball, Callable[[Ball], Sequence[Ball]]]
"""The value, and from a gradient what each operand is sent, before any broadcast is undone."""


class _OnBalls(Interpreter[Ball]):
    def value(self, op: Op, operands: Sequence[Ball], fields: Fields) -> Ball:
        if not op.on_balls:
            return super().value(op, operands, fields)
        stated: Ball | Bounded = op.on_balls(*operands, **{**op.defaults, **fields})
        return stated if isinstance(stated, Ball) else stated[0]

    def primitive(self, op: Op, operands: Sequence[Ball], fields: Fields) -> Ball:
        """One that states no bound only moves elements."""
        assert op.meaning
        parts = ([getattr(x, part) for x in operands] for part in ("mid", "rad", "mass"))
        mid, rad, mass = (np.asarray(op.meaning(*arrays, **fields)) for arrays in parts)
        return Ball(operands[0].precision, mid, rad, mass, max(x.terms for x in operands))

    def constant(self, value: Array, beside: Ball) -> Ball:
        exact = beside.precision.given(value)
        return exact.where(value.astype(np.float32) == value, exact.rounded(1))

    def summed_to(self, contribution: Ball, shape: Shape) -> Ball:
        return contribution.sum_to(shape)

    def recorded(self, op: Op, operands: Sequence[Ball], fields: Fields) -> tuple[Ball, Vjp[Ball]]:
        stated = op.on_balls and op.on_balls(*operands, **{**op.defaults, **fields})
        if isinstance(stated, tuple):
            y, vjp = stated[0], partial(_summed, stated[1], operands)
        elif stated and op.vjp:
            y, vjp = stated, lambda g: list(self.sent(op, [g, stated, *operands], fields))  # type: ignore[assignment]
        else:
            derived, vjp = super().recorded(op, operands, fields)  # type: ignore[assignment]
            y = stated or derived
        return y, lambda g: vjp(g.only_where(np.isfinite(y.rad)))


def _summed(
    vjp: Callable[[Ball], Sequence[Ball]], operands: Sequence[Ball], g: Ball
) -> list[tuple[int, Ball]]:
    return [(k, sent.sum_to(x.shape)) for k, (sent, x) in enumerate(zip(vjp(g), operands, strict=True))]


bounded = _OnBalls().recorded
