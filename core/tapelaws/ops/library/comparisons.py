"""These give 1 or 0 in their operands' dtype. They have no derivative, so they send nothing."""

import numpy as np

from tapelaws.ops.kit import Array, Ball, Shape, elementwise, primitive, shapes

_TIED = elementwise(2).but(hazards=["ties"], cases=60)


@primitive(samples=_TIED, meaning=lambda a, b: int(a < b), exact=True)
def less(a: Shape, b: Shape) -> Shape:
    """1 where a < b, and otherwise +0.0."""
    return shapes.broadcast(a, b)


@primitive(samples=_TIED, meaning=lambda a, b: int(a <= b), exact=True)
def less_equal(a: Shape, b: Shape) -> Shape:
    """1 where a ≤ b, and otherwise +0.0."""
    return shapes.broadcast(a, b)


@primitive(samples=_TIED, meaning=lambda a, b: int(a == b), exact=True)
def equal(a: Shape, b: Shape) -> Shape:
    """1 where a = b, and otherwise +0.0. The two zeros are equal, and a NaN equals nothing."""
    return shapes.broadcast(a, b)


def _truth(a: Ball, surely: Array, possibly: Array) -> Ball:
    return a.precision.between(np.asarray(surely, np.float64), np.asarray(possibly, np.float64))


less.bound(lambda a, b: _truth(a, a.high < b.low, a.low < b.high))
# A ball without a bound may be NaN, which is not even at most infinity.
less_equal.bound(lambda a, b: _truth(a, (a.high <= b.low) & (a.rad + b.rad < np.inf), a.low <= b.high))
equal.bound(
    lambda a, b: _truth(a, (a.high <= b.low) & (b.high <= a.low), (a.low <= b.high) & (b.low <= a.high))
)
