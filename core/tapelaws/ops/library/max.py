from functools import partial, reduce
from operator import add

import numpy as np

from tapelaws.model.refusals import EmptyReduction
from tapelaws.ops.kit import Ball, Bounded, Integers, Shape, Tensor, primitive, reduction, shapes
from tapelaws.ops.library.sum import as_rows, in_numpy, spread_ball, terms_in_each
from tapelaws.ops.samples import Choices, Drawn

EXACT_COUNT = 2**24
"""In any order, a sum of so many ones is exact."""


def _draw(choices: Choices, x: Shape) -> Drawn:
    if 0 not in x:
        return reduction().draw(choices, x)
    return [], {"axes": (choices.pick([axis for axis, extent in enumerate(x) if extent]),)}


@primitive(
    samples=reduction().but(draw=_draw, accepts=lambda x, _: any(x), hazards=["peaks", "ties"], cases=150),
    meaning=partial(in_numpy, np.max),
    exact=True,
)
def max_(x: Shape, *, axes: Integers | None = None, keepdims: bool = False) -> Shape:
    """The greatest of its sources. NaN is above everything, and +0.0 is above -0.0."""
    if terms_in_each(x, axes) == 0:
        raise EmptyReduction(f"there is no maximum over an empty axis of shape {list(x)}")
    return shapes.reduction(x, axes, keepdims)


@max_.derivative
def _(g: Tensor, y: Tensor, x: Tensor, axes: Integers | None, keepdims: bool) -> Tensor:
    """g / T to each of the T elements that tie, and +0.0 to the rest. The two zeros tie, and so do all NaNs.
    T is a `fast` sum of ones in either profile, since a float32 fold stalls at 2^24."""
    kept = shapes.reduction(x.shape, axes, keepdims=True)
    ties = x.equal(x).where(x.equal(y.reshape(kept)), 1)
    return ties.where(g.reshape(kept) / _count(ties, axes).reshape(kept), 0)


def _count(ties: Tensor, axes: Integers | None) -> Tensor:
    terms = terms_in_each(ties.shape, axes)
    if terms <= EXACT_COUNT or not ties.size:
        return ties.sum(axes)
    rows = as_rows(ties, axes)
    # The two lowest levels of the tree are exact, and this is the third.
    sums = [rows.slice(1, k, min(k + EXACT_COUNT, terms)).sum(1) for k in range(0, terms, EXACT_COUNT)]
    for lanes in (32, 16, 8, 4, 2, 1):
        sums = [reduce(add, sums[lane::lanes]) for lane in range(min(lanes, len(sums)))]
    return sums[0]


@max_.bound
def _(x: Ball, axes: Integers | None, keepdims: bool) -> Bounded:
    gone = shapes.reduced_axes(x.mid.ndim, axes)
    contenders = x.may_be_greatest(gone)
    is_masked = (x.mid == -np.inf) & (x.rad == 0)
    parts = (x.mid, np.where(contenders, x.rad, 0), np.where(contenders & ~is_masked, x.mass, 0))
    mid, rad, mass = (part.max(gone, keepdims=keepdims) for part in parts)
    alone = contenders.sum(gone, keepdims=True) == 1

    def vjp(g: Ball) -> list[Ball]:
        each = spread_ball(g.rounded(1), x.shape, axes)
        return [each.where(alone, each.any_share()).where(contenders, each.masked())]

    return x.precision.ball(mid, rad, mass), vjp
