import numpy as np

from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.ops.kit import Array, Choices, Drawn, Shape, Tensor, movement, op, picked, shapes, some_axis

MODES = ("constant", "reflect", "edge")


def _draw(choices: Choices, x: Shape) -> Drawn:
    axis = some_axis(choices, x)
    mode = choices.pick(MODES if 0 not in x or (choices.corners and x[axis]) else MODES[:1])
    most = min(x[axis] - 1, 3) if mode == "reflect" else 3
    fields = {"axis": axis, "before": choices.between(0, most), "after": choices.between(0, most)}
    return [], {
        **fields,
        **picked(choices, {"value": (None, 2.0, -0.3)} if mode == "constant" else {"mode": [mode]}),
    }


def _shape(x: Shape, axis: int, before: int, after: int, mode: str, value: float) -> Shape:
    extent = x[shapes.axis_index(len(x), axis)]
    if mode not in MODES:
        raise InvalidArgument(no_such("mode", mode, MODES))
    if min(before, after) < 0:
        raise InvalidArgument(f"before and after may not be negative, and they are {before} and {after}")
    if (mode == "reflect" and max(before, after) >= extent) or (mode == "edge" and not extent):
        raise InvalidArgument(
            f"an extent of {extent} is too short to pad by {max(before, after)} with {mode}"
        )
    return shapes.with_extent(x, axis, before + extent + after)


def _meaning(x: Array, axis: int, before: int, after: int, mode: str, value: float) -> Array:
    widths = [(before, after) if k == axis % x.ndim else (0, 0) for k in range(x.ndim)]
    return np.pad(x, widths, mode, **{"constant_values": value} if mode == "constant" else {})  # type: ignore[call-overload, no-any-return]


_SAMPLES = movement(_draw).but(
    long_sums=lambda n: [([(2, 3)], {"axis": 1, "before": 1, "after": n, "mode": "edge"})]
)


@op(samples=_SAMPLES, meaning=_meaning, exact=True, shape=_shape)
def pad(
    x: Tensor, *, axis: int, before: int, after: int, mode: str = "constant", value: float = 0.0
) -> Tensor:
    """x with more steps on both sides along `axis`. They hold `value`; or x mirrored about its end, with
    `reflect`; or its end again, with `edge`."""
    if mode == "constant":
        ends = [x.new_full(shapes.with_extent(x.shape, axis, width), value) for width in (before, after)]
        return ends[0].concat(x, ends[1], axis=axis)
    last, places = x.shape[axis] - 1, np.arange(-before, x.shape[axis] + after)
    return x.index_select(axis, last - abs(last - abs(places)) if mode == "reflect" else places.clip(0, last))
