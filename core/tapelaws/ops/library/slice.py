from tapelaws.model.refusals import IndexOutOfRange, InvalidArgument
from tapelaws.ops.kit import Choices, Drawn, Shape, Tensor, movement, primitive, shapes, some_axis


def _draw(choices: Choices, x: Shape) -> Drawn:
    axis = some_axis(choices, x)
    start = choices.between(0, x[axis] // 2)
    stop = x[axis] - choices.between(0, max(x[axis] - start - 1, 0) // 2)
    if choices.one_in(12):
        start = choices.between(0, x[axis])
        stop = choices.between(0 if choices.corners else start, x[axis])
    fields = {"axis": axis, "start": start, "stop": stop}
    if choices.one_in(2):
        fields["step"] = choices.pick((2, 2, 2, 3, 3, 1, 2**63 - 1 if choices.corners else 4))
    return [], fields


def _factors(x: Shape, *_: Shape, axis: int, start: int, stop: int, step: int) -> dict[str, str | bool]:
    return {
        "start": "later" if start else "0",
        "stop": "the start" if stop == start else "the end" if stop == x[axis] else "sooner",
        "remainder": (stop - start) % step > 0,
    }


@primitive(
    samples=movement(_draw).but(factors=_factors),
    meaning=lambda x, axis, start, stop, step: x.swapaxes(0, axis)[start:stop:step].swapaxes(0, axis),
    exact=True,
)
def slice_(x: Shape, *, axis: int, start: int, stop: int, step: int = 1) -> Shape:
    """Along `axis`: `start`, `start + step` and so on, while that is below `stop`."""
    extent = x[shapes.axis_index(len(x), axis)]
    if step < 1:
        raise InvalidArgument(f"the step of a slice must be 1 or more, not {step}")
    if not (0 <= start <= extent and 0 <= stop <= extent):
        raise IndexOutOfRange(f"a slice from {start} to {stop} does not lie within an extent of {extent}")
    return shapes.with_extent(x, axis, len(range(start, stop, step)))


@slice_.derivative
def _(g: Tensor, y: Tensor, x: Tensor, axis: int, start: int, stop: int, step: int) -> Tensor:
    """g where the elements came from, and +0.0 elsewhere."""
    if not g.size:
        return g.new_full(x.shape, 0)
    zeros_then_g = g.new_full(shapes.with_extent(g.shape, axis, 1), 0).concat(g, axis=axis)
    places = [0] * x.shape[axis]
    places[start:stop:step] = range(1, g.shape[axis] + 1)
    return zeros_then_g.index_select(axis, places)
