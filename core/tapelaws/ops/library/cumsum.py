import numpy as np

from tapelaws.ops.kit import Ball, Shape, Tensor, movement, op, shapes, some_axis


def _shape(x: Shape, axis: int) -> Shape:
    shapes.axis_index(len(x), axis)
    return x


_SAMPLES = movement(lambda choices, x: ([], {"axis": some_axis(choices, x)})).but(group="scans")


@op(samples=_SAMPLES, meaning=np.cumsum, exact=True, shape=_shape)
def cumsum(x: Tensor, *, axis: int) -> Tensor:
    """Along `axis`, for d = 1, 2, 4 and so on: each element from position d on has the one d before it
    added."""
    extent = x.shape[axis]
    for reach in (2**level for level in range((extent - 1).bit_length() if extent else 0)):
        sums = x.slice(axis, reach, extent) + x.slice(axis, 0, extent - reach)
        x = x.slice(axis, 0, reach).concat(sums, axis=axis)
    return x


@cumsum.derivative
def _(g: Tensor, y: Tensor, x: Tensor, axis: int) -> Tensor:
    """the cumsum of g from the far end."""
    return g.flip(axis).cumsum(axis).flip(axis)


@cumsum.bound
def _(x: Ball, axis: int) -> Ball:
    """Each element is a sum in any order."""
    p, extent = x.precision, x.shape[axis]
    mid, rad, mass = (part.cumsum(axis) for part in (x.mid, x.rad, x.mass))
    additions = np.ones(x.shape).cumsum(axis) - 1
    rounding = additions * (p.unit * x.terms * mass + p.floor)
    return p.ball(mid, rad + rounding, mass + rounding, max(extent, 1) * x.terms).stored()
