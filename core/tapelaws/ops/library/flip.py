import numpy as np

from tapelaws.model.refusals import InvalidArgument
from tapelaws.ops.kit import Choices, Drawn, Integers, Shape, Tensor, movement, op, shapes
from tapelaws.ops.samples import signed


def _draw(choices: Choices, x: Shape) -> Drawn:
    axes = choices.shuffled(range(len(x)))[: choices.between(1, len(x))]
    return [], {"axes": tuple(signed(choices, axis, len(x)) for axis in axes)}


def _shape(x: Shape, axes: Integers) -> Shape:
    if not axes:
        raise InvalidArgument("it needs at least one axis")
    shapes.reduced_axes(len(shapes.rows(x)), axes)  # For its errors.
    return x


@op(samples=movement(_draw), meaning=lambda x, axes: np.flip(x, axes), exact=True, shape=_shape)
def flip(x: Tensor, *, axes: Integers) -> Tensor:
    """x, reversed along each of `axes`."""
    for axis in axes:
        x = x.index_select(axis, range(x.shape[axis])[::-1])
    return x


@flip.derivative
def _(g: Tensor, y: Tensor, x: Tensor, axes: Integers) -> Tensor:
    """g, reversed in the same way."""
    return g.flip(axes)
