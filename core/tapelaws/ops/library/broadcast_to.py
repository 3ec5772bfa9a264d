import numpy as np

from tapelaws.model.refusals import IncompatibleBroadcast
from tapelaws.ops.kit import Choices, Drawn, Integers, Shape, Tensor, movement, primitive, shapes


def _draw(choices: Choices, x: Shape) -> Drawn:
    shape = shapes.broadcast(x, choices.broadcast_partner(x))
    if len(shape) < shapes.MAX_RANK and choices.one_in(2):
        shape = (choices.extent(shape), *shape)
    return [], {"shape": shape}


def _factors(x: Shape, shape: Integers) -> dict[str, int]:
    stretched = {f"stretches axis {axis}": x[axis] < shape[axis] for axis in range(-len(x), 0)}
    return {"new axes": len(shape) - len(x), **stretched}


@primitive(samples=movement(_draw, 0).but(factors=_factors, cases=60), meaning=np.broadcast_to, exact=True)
def broadcast_to(x: Shape, *, shape: Integers) -> Shape:
    """x, copied along its extents of 1 and along new leading axes."""
    if shapes.broadcast(x, shapes.allowed(shape)) != tuple(shape):
        raise IncompatibleBroadcast(f"shape {list(x)} does not broadcast to {list(shape)}")
    return tuple(shape)


@broadcast_to.derivative
def _(g: Tensor, y: Tensor, x: Tensor, shape: Integers) -> Tensor:
    """S(g)."""
    return g
