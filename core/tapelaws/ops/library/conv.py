"""The convolution and its transpose. Each is one matrix product with the windows of its input."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tapelaws.model.refusals import InvalidArgument, RankMismatch, ShapeMismatch
from tapelaws.ops.kit import (
    Array,
    Ball,
    Bounded,
    Choices,
    Drawn,
    Integers,
    Samples,
    Shape,
    Tensor,
    added_in_turn,
    derived_bound,
    in_16_bits,
    op,
    shapes,
)
from tapelaws.ops.windows import drawn_per_axis, per_axis, read_at, remainders, taps_and_outputs

_SLIDING = ("stride", "padding", "dilation")
_DEFAULTS = {"stride": 1, "padding": 0, "dilation": 1}


def _channels(x: Shape, weight: Shape, bias: Shape | None, groups: int, is_transposed: bool) -> int:
    """Of the result."""
    if len(x) not in (3, 4) or len(weight) != len(x):
        raise RankMismatch(
            f"x and the weight need 3 axes each, or 4, not shapes {list(x)} and {list(weight)}"
        )
    if groups < 1:
        raise InvalidArgument(f"groups must be 1 or more, not {groups}")
    made, taken = (weight[0], weight[1] * groups)[:: -1 if is_transposed else 1]
    if x[1] != taken or weight[0] % groups or 0 in weight[2:]:
        raise ShapeMismatch(f"a weight of shape {list(weight)} does not fit {list(x)} in {groups} groups")
    if bias not in (None, (made,)):
        raise ShapeMismatch(f"the bias must have shape {[made]}, not {list(bias or ())}")
    return made


def _product(weight: Tensor, windows: Tensor, bias: Tensor | None, shape: Shape, groups: int) -> Tensor:
    terms = windows.shape[1] // groups * windows.shape[2] // prod(shape[2:])
    rows = weight.reshape((groups, shape[1] // groups, terms))
    y = (rows @ windows.reshape((shape[0], groups, terms, prod(shape[2:])))).reshape(shape)
    return y if bias is None else y + bias.reshape((shape[1], *[1] * len(shape[2:])))


def _shape(x: Shape, weight: Shape, bias: Shape | None = None, *, groups: int, **fields: Any) -> Shape:
    channels, listed = _channels(x, weight, bias, groups, is_transposed=False), per_axis(x, **fields)
    axes = zip(x[2:], weight[2:], *map(listed.__getitem__, _SLIDING), strict=True)
    extents = [
        (n + 2 * padding - dilation * (k - 1) - 1) // stride + 1 for n, k, stride, padding, dilation in axes
    ]
    if min(extents) < 1:
        raise ShapeMismatch(
            f"the dilated kernel {list(weight[2:])} is larger than the padded input {list(x[2:])}"
        )
    return shapes.allowed((x[0], channels, *extents))


def _drawn_groups(choices: Choices, x: Shape) -> int:
    return choices.pick([n for n in (1, 1, 2, 3) if x[1] % n == 0])


def _draw(choices: Choices, x: Shape) -> Drawn:
    groups = _drawn_groups(choices, x)
    fields = {} if choices.one_in(4, shrinks_to=True) else drawn_per_axis(choices, x, *_SLIDING)
    axes = zip(x[2:], *per_axis(x, **_DEFAULTS | fields).values(), strict=True)
    kernel = [
        min(choices.pick((1, 2, 3)), (n + 2 * padding - 1) // dilation + 1)
        for n, _, padding, dilation in axes
    ]
    weight = (groups * choices.pick((1, 2)), x[1] // groups, *kernel)
    return [weight, weight[:1]][: choices.pick((1, 2))], {**fields, "groups": groups}


def _meaning(x: Array, weight: Array, bias: Array | None = None, *, groups: int, **fields: Any) -> Array:
    y = np.empty(_shape(x.shape, weight.shape, groups=groups, **fields), object)
    stride, padding, dilation = map(np.array, per_axis(x.shape, **fields).values())
    padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)])
    for n, o, *at in np.ndindex(y.shape):
        group = padded[n].reshape(groups, -1, *padded.shape[2:])[o * groups // len(weight)]
        window = map(slice, at * stride, at * stride + dilation * weight.shape[2:], dilation)
        y[n, o, *at] = np.sum(group[:, *window] * weight[o]) + (0 if bias is None else bias[o])
    return y


def _of_the_weight(x: Shape, weight: Shape, *_: Shape, groups: int, **fields: Any) -> dict[str, Any]:
    return {"depthwise": groups == x[1], **{f"kernel[{axis}]": n for axis, n in enumerate(weight[2:])}}


def _factors(x: Shape, weight: Shape, *_: Shape, groups: int, **fields: Any) -> dict[str, Any]:
    return _of_the_weight(x, weight, groups=groups) | remainders(x, weight[2:], **fields)


def _layers(
    kernels: Sequence[int], channels: Sequence[tuple[int, int]], is_transposed: bool
) -> Iterator[Drawn]:
    """`channels` has each number of them with its groups."""
    for k, stride, padding, (c, groups) in product(kernels, (1, 2), (0, 1), channels):
        made = c if groups > 1 else 8
        weight = (c, made // groups, k, k) if is_transposed else (made, c // groups, k, k)
        yield [(2, c, 8, 6), weight], {"stride": (stride,) * 2, "padding": (padding,) * 2, "groups": groups}


_SAMPLES = Samples(
    _draw,
    ranks=(3, 4),
    accepts=lambda x, corners: 0 not in x[1:],
    group="products",
    spanning=lambda rows, terms, columns: [(1, terms, columns), (rows, terms, 1)],
    factors=_factors,
    layers=partial(_layers, (1, 3, 5), [(3, 1), (16, 1), (16, 16), (24, 24), (32, 32)], False),
    cases=60,
)


@op(samples=_SAMPLES, meaning=_meaning, exact=True, shape=_shape, explicit_fields=per_axis)
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: int | Integers = 1,
    padding: int | Integers = 0,
    dilation: int | Integers = 1,
    groups: int = 1,
) -> Tensor:
    """PyTorch's `conv1d` and `conv2d`. Each element is one dot of the weights and the padded window, over
    the group's channels and then the kernel's taps in row-major order, + the bias."""
    at = per_axis(x.shape, stride=stride, padding=padding, dilation=dilation)
    shape = _shape(x.shape, weight.shape, groups=groups, **at)
    taps, outputs = taps_and_outputs(weight.shape[2:], shape[2:])
    windows = read_at(x, outputs * at["stride"] + taps * at["dilation"] - at["padding"], 0)
    return _product(weight, windows, bias, shape, groups)


def _transposed_shape(
    x: Shape, weight: Shape, bias: Shape | None = None, *, groups: int, **fields: Any
) -> Shape:
    channels, listed = _channels(x, weight, bias, groups, is_transposed=True), per_axis(x, **fields)
    extents = []
    for n, k, stride, padding, dilation, more in zip(
        x[2:], weight[2:], *map(listed.__getitem__, (*_SLIDING, "output_padding")), strict=True
    ):
        if more >= max(stride, dilation):
            raise InvalidArgument(f"an output_padding of {more} must be less than the stride or the dilation")
        extents.append(n and (n - 1) * stride - 2 * padding + dilation * (k - 1) + more + 1)
    if min(extents) < 1:
        raise ShapeMismatch(f"the padding leaves nothing of an input of {list(x[2:])}")
    return shapes.allowed((x[0], channels, *extents))


def _draw_transposed(choices: Choices, x: Shape) -> Drawn:
    groups, kernel = _drawn_groups(choices, x), [choices.pick((1, 2, 3)) for _ in x[2:]]
    fields = {} if choices.one_in(4, shrinks_to=True) else drawn_per_axis(choices, x, *_SLIDING)
    if fields:
        axes = list(zip(x[2:], kernel, *fields.values(), strict=True))
        fields["padding"] = tuple(min(p, ((n - 1) * s + d * (k - 1)) // 2) for n, k, s, p, d in axes)
        fields["output_padding"] = tuple(choices.between(0, max(s, d) - 1) for _, _, s, _, d in axes)
    weight = (x[1], choices.pick((1, 2)), *kernel)
    return [weight, (weight[1] * groups,)][: choices.pick((1, 2))], {**fields, "groups": groups}


def _transposed_meaning(
    x: Array, weight: Array, bias: Array | None = None, *, groups: int, **fields: Any
) -> Array:
    """Each input element stamps the kernel onto the result."""
    y, at = (
        np.zeros(_transposed_shape(x.shape, weight.shape, groups=groups, **fields), object),
        per_axis(x.shape, **fields),
    )
    for channel, *place in np.ndindex(x.shape[1:]):
        for o, *tap in np.ndindex(weight.shape[1:]):
            lands = np.multiply(place, at["stride"]) + np.multiply(tap, at["dilation"]) - at["padding"]
            if ((lands >= 0) & (lands < y.shape[2:])).all():
                group = channel * groups // len(weight)
                y[:, group * weight.shape[1] + o, *lands] += x[:, channel, *place] * weight[channel, o, *tap]
    return y if bias is None else (y.swapaxes(1, -1) + bias).swapaxes(1, -1)


@op(
    samples=_SAMPLES.but(
        draw=_draw_transposed,
        factors=_of_the_weight,
        layers=partial(_layers, (1, 2, 3, 4), [(16, 1), (8, 8)], True),
        spanning=lambda rows, terms, columns: [(1, terms, columns), (terms, rows, 1)],
    ),
    meaning=_transposed_meaning,
    exact=True,
    shape=_transposed_shape,
    explicit_fields=per_axis,
)
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: int | Integers = 1,
    padding: int | Integers = 0,
    dilation: int | Integers = 1,
    output_padding: int | Integers = 0,
    groups: int = 1,
) -> Tensor:
    """PyTorch's `conv_transpose1d` and `conv_transpose2d`. Each element is one dot, in the order of `conv`,
    of the weights and what each tap brings it, which is +0.0 between the strides, + the bias."""
    at = per_axis(x.shape, stride=stride, padding=padding, dilation=dilation, output_padding=output_padding)
    shape = _transposed_shape(x.shape, weight.shape, groups=groups, **at)
    taps, outputs = taps_and_outputs(weight.shape[2:], shape[2:])
    places, remainders = np.divmod(outputs + at["padding"] - taps * at["dilation"], at["stride"])
    by_group = weight.reshape((groups, weight.shape[0] // groups, *weight.shape[1:])).swapaxes(1, 2)
    return _product(by_group, read_at(x, np.where(remainders, -1, places), 0), bias, shape, groups)


_as_one_product = derived_bound(conv_transpose)


def _tap_by_tap(x: Ball, weight: Ball, *bias: Ball, **fields: Any) -> Bounded:
    """In 16 bits there may be a product for each tap, and those are then added in turn."""
    y, vjp = _as_one_product(x, weight, *bias, **fields)
    taps = prod(weight.shape[2:])
    return added_in_turn(y, taps if taps > 1 else 0), vjp


in_16_bits(conv_transpose, _tap_by_tap)
