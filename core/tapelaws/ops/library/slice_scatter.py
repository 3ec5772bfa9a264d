from tapelaws.ops.kit import Array, Choices, Drawn, Shape, Tensor, op, shapes
from tapelaws.ops.library.slice import slice_


def _draw(choices: Choices, base: Shape) -> Drawn:
    fields = slice_.samples.draw(choices, base)[1]
    return [slice_.shape(base, **fields)], fields


def _shape(base: Shape, source: Shape, **stretch: int) -> Shape:
    shapes.same(slice_.shape(base, **stretch), source)
    return base


def _meaning(base: Array, source: Array, axis: int, start: int, stop: int, step: int) -> Array:
    result = base.copy()
    result.swapaxes(0, axis)[start:stop:step] = source.swapaxes(0, axis)
    return result


@op(samples=slice_.samples.but(draw=_draw), meaning=_meaning, exact=True, shape=_shape)
def slice_scatter(base: Tensor, source: Tensor, *, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
    """The base, with the source in place of that slice of it."""
    places = list(range(base.shape[axis]))
    places[start:stop:step] = range(len(places), len(places) + source.shape[axis])
    return base.concat(source, axis=axis).index_select(axis, places)


@slice_scatter.derivative
def _(g: Tensor, y: Tensor, base: Tensor, source: Tensor, **stretch: int) -> tuple[Tensor, Tensor]:
    """g with +0.0 in the slice to the base; then that slice of g to the source."""
    return g.slice_scatter(g.new_full(source.shape, 0), **stretch), g.slice(**stretch)
