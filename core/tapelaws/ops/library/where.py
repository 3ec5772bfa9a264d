import numpy as np

from tapelaws.ops.kit import (
    Array,
    Ball,
    Fields,
    Hidden,
    Shape,
    Tensor,
    elementwise,
    primitive,
    shapes,
)


def _half_false(position: int, x: Array) -> Array:
    return x if position else np.where((abs(x) > 0.4) & (abs(x) < 1.25), 0, x)


def _masked(hidden: Hidden, operands: list[Array], fields: Fields) -> tuple[list[Array], Fields]:
    """-inf is chosen where an element is hidden. What is not chosen is never finite."""
    condition, a, b = operands
    is_hidden = hidden(condition.shape)
    unchosen = np.resize(np.array([np.inf, np.nan, -np.inf], a.dtype), condition.shape)
    a, b = np.where(is_hidden, unchosen, a), np.where(is_hidden, -np.inf, unchosen)
    return [(~is_hidden).astype(a.dtype), a, b], fields


_SAMPLES = elementwise(3).but(main=1, domain=_half_false, hazards=["ties"], mask=_masked)


@primitive(samples=_SAMPLES, meaning=lambda c, a, b: a if c else b, exact=True)
def where(condition: Shape, a: Shape, b: Shape) -> Shape:
    """a where the condition is not 0, as a NaN is not, and b elsewhere."""
    return shapes.broadcast(condition, a, b)


@where.derivative
def _(g: Tensor, y: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> tuple[None, Tensor, Tensor]:
    """nothing to the condition; to a and then to b, S of g where it was chosen and +0.0 elsewhere."""
    return None, where(condition, g, 0), where(condition, 0, g)


@where.bound
def _(condition: Ball, a: Ball, b: Ball) -> Ball:
    return a.where(abs(condition.mid) > condition.rad, b.where(condition.size == 0, a.hull(b)))
