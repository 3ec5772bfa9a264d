import numpy as np

from tapelaws.model.refusals import RankMismatch
from tapelaws.ops.kit import Choices, Drawn, Integers, Shape, Tensor, movement, primitive, shapes
from tapelaws.ops.samples import signed


def _draw(choices: Choices, x: Shape) -> Drawn:
    return [], {
        "axes": tuple(signed(choices, axis, len(x)) for axis in choices.shuffled(range(len(x))[::-1]))
    }


@primitive(samples=movement(_draw, 0).but(cases=60), meaning=np.transpose, exact=True)
def transpose(x: Shape, *, axes: Integers) -> Shape:
    """Axis i is axis `axes[i]` of x."""
    if len(axes) != len(x):
        raise RankMismatch(f"a transpose of shape {list(x)} lists {len(x)} axes, not {len(axes)}")
    shapes.reduced_axes(len(x), axes)  # For its errors.
    return tuple(x[axis] for axis in axes)


@transpose.derivative
def _(g: Tensor, y: Tensor, x: Tensor, axes: Integers) -> Tensor:
    """g, permuted back."""
    return g.transpose(sorted(range(x.ndim), key=lambda place: axes[place] % x.ndim))
