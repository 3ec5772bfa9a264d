from math import prod

import numpy as np

from tapelaws.ops.kit import Array, Choices, Drawn, Integers, Shape, Tensor, movement, op, shapes
from tapelaws.ops.library.indexing import flat_positions, scatter_add


def _draw(choices: Choices, x: Shape) -> Drawn:
    [shape], fields = scatter_add.samples.draw(choices, x)
    return [], {**fields, "shape": shape}


def _shape(x: Shape, axis: int, indices: Integers, shape: Integers) -> Shape:
    scatter_add.shape(x, shapes.allowed(shape), axis=axis, indices=indices)  # It has the same errors.
    return tuple(shape)


def _meaning(x: Array, axis: int, indices: Integers, shape: Shape) -> Array:
    places = zip(np.ndindex(shape), indices, strict=True)
    return np.reshape(
        [x[*at[: axis % x.ndim], index, *at[axis % x.ndim + 1 :]] for at, index in places], shape
    )


@op(samples=movement(_draw), meaning=_meaning, exact=True, shape=_shape)
def gather(x: Tensor, *, axis: int, indices: Integers, shape: Integers) -> Tensor:
    """Each element of the result has an index, which replaces its own along `axis`, and is that element of
    x."""
    places = flat_positions(x.shape, tuple(shape), axis, indices)
    return x.reshape(prod(x.shape)).index_select(0, places.tolist()).reshape(shape)
