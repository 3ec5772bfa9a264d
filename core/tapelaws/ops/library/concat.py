from itertools import accumulate, pairwise

import numpy as np

from tapelaws.model.refusals import ShapeMismatch
from tapelaws.model.shapes import axis_index, with_extent
from tapelaws.ops.kit import Choices, Drawn, Shape, Tensor, movement, primitive, some_axis


def _draw(choices: Choices, x: Shape) -> Drawn:
    axis = some_axis(choices, x)
    extents = [choices.extent(with_extent(x, axis, 3)) for _ in range(choices.pick((1, 1, 2, 2, 0, 3)))]
    return [with_extent(x, axis, extent) for extent in extents], {"axis": axis}


@primitive(
    samples=movement(_draw).but(hazards=["many parts"]),
    meaning=lambda *parts, axis: np.concatenate(parts, axis),
    exact=True,
)
def concat(*parts: Shape, axis: int) -> Shape:
    """The operands, end to end along `axis`."""
    first, axis = parts[0], axis_index(len(parts[0]), axis)
    total = with_extent(first, axis, 0)
    for part in parts:
        if len(part) != len(first) or with_extent(part, axis, 0) != with_extent(first, axis, 0):
            raise ShapeMismatch(f"shapes {list(first)} and {list(part)} differ in more than axis {axis}")
        total = with_extent(total, axis, total[axis] + part[axis])
    return total


@concat.derivative
def _(g: Tensor, y: Tensor, *parts: Tensor, axis: int) -> list[Tensor]:
    """each operand its stretch of g, in order."""
    ends = accumulate((part.shape[axis] for part in parts), initial=0)
    return [g.slice(axis, start, stop) for start, stop in pairwise(ends)]
