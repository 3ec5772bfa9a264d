from math import prod

from tapelaws.ops.kit import Choices, Drawn, Integers, Shape, Tensor, movement, primitive, shapes


def _draw(choices: Choices, x: Shape) -> Drawn:
    left, shape = prod(x), []
    for _ in range(choices.pick((0, 1, 1, 2, 2, 3, shapes.MAX_RANK - 1))):
        shape.append(choices.pick([n for n in (2, 3, 4, 5, 1) if left % n == 0]))
        left //= shape[-1]
    return [], {"shape": tuple(shape if left == 1 else [*shape, left])}


@primitive(samples=movement(_draw, 0).but(cases=50), meaning=lambda x, shape: x.reshape(shape), exact=True)
def reshape(x: Shape, *, shape: Integers) -> Shape:
    """The same elements, in row-major order."""
    return shapes.holding(shape, prod(x))


@reshape.derivative
def _(g: Tensor, y: Tensor, x: Tensor, shape: Integers) -> Tensor:
    """g, in the shape of x."""
    return g.reshape(x.shape)
