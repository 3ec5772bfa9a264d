"""An op on balls: by its own bound where it states one, and otherwise through its body and derivative."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter, Vjp
from tapelaws.ops.record import Op

Bounded: TypeAlias = tuple[Ball, Callable[[Ball], Sequence[Ball | None]]]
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
        return beside.precision.constants(value)

    def dtype_of(self, held: Ball) -> str:
        return held.precision.dtype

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
    vjp: Callable[[Ball], Sequence[Ball | None]], operands: Sequence[Ball], g: Ball
) -> list[tuple[int, Ball]]:
    pairs = enumerate(zip(vjp(g), operands, strict=True))
    return [(k, sent.sum_to(x.shape)) for k, (sent, x) in pairs if sent]


bounded = _OnBalls().recorded


def derived_bound(op: Op, formula: Callable[..., Any] | None = None) -> Callable[..., Bounded]:
    """Of a formula in other ops, by default the body, and of a sweep through that."""
    stand_in = replace(op, body=formula or op.body, vjp=None, on_balls=None)

    def on_balls(*operands: Ball, **fields: Any) -> Bounded:
        y, vjp = bounded(stand_in, operands, fields)
        return y, lambda g: list(map(dict(vjp(g)).get, range(len(operands))))

    return on_balls


def widest(*balls: Ball) -> Ball:
    """Of several formulas for the same numbers, the widest ball of each element."""
    return reduce(lambda a, b: a.where(a.rad >= b.rad, b), balls)


def _wider(first: Callable[..., Bounded], second: Callable[..., Bounded]) -> Callable[..., Bounded]:
    def on_balls(*operands: Ball, **fields: Any) -> Bounded:
        (y, vjp), (z, other) = first(*operands, **fields), second(*operands, **fields)
        return widest(y, z), lambda g: [
            a and b and widest(a, b) for a, b in zip(vjp(g), other(g), strict=True)
        ]

    return on_balls


def bounded_as(op: Op, or_as_its_body: bool = False) -> Callable[[Callable[..., Any]], None]:
    """Decorates a formula whose errors take in those of the other usual ways, and by default the body's."""

    def state(formula: Callable[..., Any]) -> None:
        bound = derived_bound(op, formula)
        op.on_balls, op.is_bound_derived = _wider(bound, derived_bound(op)) if or_as_its_body else bound, True

    return state


def in_16_bits(op: Op, own: Callable[..., Bounded]) -> None:
    """Gives the op another bound for where each step may round to 16 bits."""
    before = replace(op)
    op.is_bound_derived = not op.has_own_bound

    def on_balls(*operands: Ball, **fields: Any) -> Bounded:
        if operands[0].precision.storage:
            return own(*operands, **fields)
        if before.on_balls:
            return before.on_balls(*operands, **fields)  # type: ignore[no-any-return]
        y, vjp = bounded(before, operands, fields)
        return y, lambda g: list(map(dict(vjp(g)).get, range(len(operands))))

    op.on_balls = on_balls


def bounded_in_16_bits_as(op: Op) -> Callable[[Callable[..., Any]], None]:
    """Decorates a formula in other ops."""
    return lambda formula: in_16_bits(op, derived_bound(op, formula))
