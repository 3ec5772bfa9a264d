from math import prod
from typing import Any

import numpy as np

from tapelaws.model.refusals import InvalidArgument, RankMismatch, ShapeMismatch
from tapelaws.ops.kit import Array, Choices, Drawn, Fields, Integers, Samples, Shape, Tensor, op, shapes

_LEAST = {"stride": 1, "padding": 0, "dilation": 1}


def _per_axis(x: Shape, *_: Shape, **fields: Any) -> Fields:
    """The stride, the padding and the dilation, each with an entry for each spatial axis."""
    listed = {name: (n,) * len(x[2:]) if isinstance(n := fields[name], int) else tuple(n) for name in _LEAST}
    for name, entries in listed.items():
        if len(entries) != len(x[2:]) or not all(_LEAST[name] <= n < 2**31 for n in entries):
            raise InvalidArgument(
                f"{name} takes a number from {_LEAST[name]} to 2^31 - 1 for each of the {len(x[2:])} spatial "
                f"axes, not {list(entries)}"
            )
    return listed


def _shape(x: Shape, weight: Shape, bias: Shape | None = None, *, groups: int, **fields: Any) -> Shape:
    if len(x) not in (3, 4) or len(weight) != len(x):
        raise RankMismatch(
            f"x and the weight need 3 axes each, or 4, not shapes {list(x)} and {list(weight)}"
        )
    if groups < 1:
        raise InvalidArgument(f"groups must be 1 or more, not {groups}")
    if x[1] != weight[1] * groups or weight[0] % groups or 0 in weight[2:]:
        raise ShapeMismatch(f"a weight of shape {list(weight)} does not fit {list(x)} in {groups} groups")
    if bias not in (None, weight[:1]):
        raise ShapeMismatch(f"the bias must have shape {list(weight[:1])}, not {list(bias or ())}")
    axes = zip(x[2:], weight[2:], *_per_axis(x, **fields).values(), strict=True)
    extents = [
        (n + 2 * padding - dilation * (k - 1) - 1) // stride + 1 for n, k, stride, padding, dilation in axes
    ]
    if min(extents) < 1:
        raise ShapeMismatch(
            f"the dilated kernel {list(weight[2:])} is larger than the padded input {list(x[2:])}"
        )
    return shapes.allowed((x[0], weight[0], *extents))


def _draw(choices: Choices, x: Shape) -> Drawn:
    groups = choices.pick([n for n in (1, 1, 2, 3) if x[1] % n == 0])
    fields = {
        name: tuple(least + choices.pick((0, 0, 1, 2)) for _ in x[2:]) for name, least in _LEAST.items()
    }
    if choices.one_in(4, shrinks_to=True):
        fields = {}
    axes = zip(x[2:], *_per_axis(x, **_LEAST | fields).values(), strict=True)
    kernel = [
        min(choices.pick((1, 2, 3)), (n + 2 * padding - 1) // dilation + 1)
        for n, _, padding, dilation in axes
    ]
    weight = (groups * choices.pick((1, 2)), x[1] // groups, *kernel)
    return [weight, weight[:1]][: choices.pick((1, 2))], {**fields, "groups": groups}


def _meaning(x: Array, weight: Array, bias: Array | None = None, *, groups: int, **fields: Any) -> Array:
    y = np.empty(_shape(x.shape, weight.shape, groups=groups, **fields), object)
    stride, padding, dilation = map(np.array, _per_axis(x.shape, **fields).values())
    padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)])
    for n, o, *at in np.ndindex(y.shape):
        group = padded[n].reshape(groups, -1, *padded.shape[2:])[o * groups // len(weight)]
        window = map(slice, at * stride, at * stride + dilation * weight.shape[2:], dilation)
        y[n, o, *at] = np.sum(group[:, *window] * weight[o]) + (0 if bias is None else bias[o])
    return y


def _reads(x: Shape, kernel: Shape, y: Shape, stride: Shape, padding: Shape, dilation: Shape) -> list[int]:
    """For each tap of the kernel and then each output, the flat position that it reads. Padding is the
    position after the last."""
    taps, outputs = np.split(np.indices((*kernel, *y)).reshape(2 * len(x), -1).T, 2, axis=1)
    places = outputs * stride + taps * dilation - padding
    flat = places @ [prod(x[axis + 1 :]) for axis in range(len(x))]
    return list(np.where(((places >= 0) & (places < x)).all(1), flat, prod(x)).tolist())


_SAMPLES = Samples(
    _draw,
    ranks=(3, 4),
    accepts=lambda x, corners: 0 not in x[1:],
    group="products",
    spanning=lambda rows, terms, columns: [(1, terms, columns), (rows, terms, 1)],
    cases=60,
)


@op(samples=_SAMPLES, meaning=_meaning, exact=True, shape=_shape, explicit_fields=_per_axis)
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
    fields = _per_axis(x.shape, stride=stride, padding=padding, dilation=dilation)
    shape = _shape(x.shape, weight.shape, groups=groups, **fields)
    (batch, channels), terms, outputs = x.shape[:2], prod(weight.shape[1:]), prod(shape[2:])
    flat = x.reshape((batch, channels, prod(x.shape[2:])))
    padded = flat.concat(x.new_full((batch, channels, 1), 0), axis=2)
    windows = padded.index_select(2, _reads(x.shape[2:], weight.shape[2:], shape[2:], **fields))
    y = weight.reshape((groups, shape[1] // groups, terms)) @ windows.reshape((batch, groups, terms, outputs))
    y = y.reshape(shape)
    return y if bias is None else y + bias.reshape((shape[1], *[1] * len(shape[2:])))
