"""`sort`, and the primitive that it and its derivative are made of."""

from typing import Any

import numpy as np

from tapelaws.ops.kit import (
    Array,
    Ball,
    Choices,
    Drawn,
    Shape,
    Tensor,
    movement,
    op,
    primitive,
    shapes,
    some_axis,
)


def _draw(choices: Choices, x: Shape) -> Drawn:
    return [x], {"descending": choices.one_in(2), "inverse": choices.one_in(2)}


def _moved_by(x: Array, keys: Array, descending: bool, inverse: bool) -> Array:
    order = np.argsort(-keys if descending else keys, kind="stable")
    return np.take_along_axis(x, np.argsort(order) if inverse else order, -1)


@primitive(samples=movement(_draw).but(hazards=["ties"], cases=60), meaning=_moved_by, exact=True)
def sort_by(x: Shape, keys: Shape, *, descending: bool = False, inverse: bool = False) -> Shape:
    """Each row of x, moved as a stable sort moves that row of the keys. A NaN is above everything, and the
    two zeros tie. `inverse` moves it back instead."""
    return shapes.same(shapes.rows(x), keys)


@sort_by.derivative
def _(g: Tensor, y: Tensor, x: Tensor, keys: Tensor, descending: bool, inverse: bool) -> list[Tensor | None]:
    """g, moved the other way, to x, and nothing to the keys."""
    return [g.sort_by(keys, descending, not inverse), None]


@sort_by.bound
def _(x: Ball, keys: Ball, descending: bool, inverse: bool) -> Ball:
    """Keys that may tie may come in any order, or share what they move."""
    if not x.mid.size:
        return x
    keys = -keys if descending else keys

    def moved(ball: Ball, back: bool) -> Ball:
        return ball.moved(lambda part: _moved_by(part, keys.mid, False, back))

    ranked, starts = moved(keys, False), np.ones(x.shape, bool)
    least_from_here = np.minimum.accumulate(ranked.low[..., ::-1], -1)[..., ::-1]
    starts[..., 1:] = np.maximum.accumulate(ranked.high, -1)[..., :-1] < least_from_here[..., 1:]

    def in_each_tie(extreme: Any, part: Array) -> Array:
        return np.asarray(
            extreme.reduceat(part.ravel(), np.flatnonzero(starts))[starts.cumsum() - 1]
        ).reshape(x.shape)

    given = x if inverse else moved(x, False)
    any_of = x.precision.between(in_each_tie(np.minimum, given.low), in_each_tie(np.maximum, given.high))
    result = x.precision.ball(any_of.mid, any_of.rad, in_each_tie(np.maximum, given.mass), x.terms)
    result = given.where(~in_each_tie(np.maximum, ~starts), result)
    return moved(result, True) if inverse else result


def _shape(x: Shape, axis: int, descending: bool) -> Shape:
    shapes.axis_index(len(x), axis)
    return x


_SAMPLES = movement(lambda choices, x: ([], {"axis": some_axis(choices, x), "descending": choices.one_in(2)}))


@op(
    samples=_SAMPLES.but(hazards=["ties"]),
    meaning=lambda x, axis, descending: -np.sort(-x, axis) if descending else np.sort(x, axis),
    exact=True,
    shape=_shape,
)
def sort(x: Tensor, *, axis: int, descending: bool = False) -> Tensor:
    """The values along `axis`, in a stable order: `sort_by` with x as its own keys."""
    rows = x.swapaxes(axis, -1)
    return rows.sort_by(rows, descending).swapaxes(axis, -1)
