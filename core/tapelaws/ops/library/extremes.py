"""The greater and the lesser of two tensors, and the least along some axes."""

from functools import partial

import numpy as np

from tapelaws.ops.kit import Ball, Bounded, Integers, Tensor, elementwise, op, shapes
from tapelaws.ops.library.max import max_
from tapelaws.ops.library.sum import in_numpy

_TIED = elementwise(2).but(hazards=["ties"])


@op(samples=_TIED, meaning=max, exact=True, shape=shapes.broadcast)
def maximum(a: Tensor, b: Tensor) -> Tensor:
    """b where it is greater or NaN, and otherwise a."""
    return b.equal(b).where((a < b).where(b, a), b)


@op(samples=_TIED, meaning=min, exact=True, shape=shapes.broadcast)
def minimum(a: Tensor, b: Tensor) -> Tensor:
    """b where it is less or NaN, and otherwise a."""
    return b.equal(b).where((b < a).where(b, a), b)


@maximum.derivative
def _to_the_greater(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """to a and then to b, S of: +0.0 where the other won, g / 2 at a tie, and otherwise g."""
    share = a.equal(b).where(g / 2, g)
    return (a < b).where(0, share), (b < a).where(0, share)


@minimum.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """to a and then to b, S of: +0.0 where the other won, g / 2 at a tie, and otherwise g."""
    return _to_the_greater(g, y, b, a)


@maximum.bound
def _(a: Ball, b: Ball) -> Bounded:
    return a.by_side(b, b, a), lambda g: [a.by_side(b, g.masked(), g), a.by_side(b, g, g.masked())]


@minimum.bound
def _(a: Ball, b: Ball) -> Bounded:
    return a.by_side(b, a, b), lambda g: [a.by_side(b, g, g.masked()), a.by_side(b, g.masked(), g)]


@op(
    samples=max_.samples.but(hazards=["ties"], cases=100),
    meaning=partial(in_numpy, np.min),
    exact=True,
    shape=max_.shape,
)
def min_(x: Tensor, *, axes: Integers | None = None, keepdims: bool = False) -> Tensor:
    """-max(-x)."""
    return -(-x).max(axes, keepdims)
