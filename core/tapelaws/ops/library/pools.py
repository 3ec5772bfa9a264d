"""The maximum and the average of each window."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import inf, prod
from typing import Any

import numpy as np

from tapelaws.model.refusals import InvalidArgument, ShapeMismatch
from tapelaws.ops.kit import (
    Array,
    Choices,
    Drawn,
    Integers,
    Samples,
    Shape,
    Tensor,
    bounded_as,
    bounded_in_16_bits_as,
    op,
    shapes,
)
from tapelaws.ops.windows import drawn_per_axis, lies_within, per_axis, read_at, remainders, taps_and_outputs


def _listed(x: Shape, *, kernel: Any, stride: Any, **others: Any) -> dict[str, Shape]:
    return per_axis(x, kernel=kernel, stride=kernel if stride is None else stride, **others)


def _axes(x: Shape, **fields: Any) -> list[tuple[int, ...]]:
    """For each spatial axis: its extent, the kernel, the stride, the padding and the dilation."""
    at = _listed(x, **{"dilation": 1, **fields})
    return list(zip(x[2:], at["kernel"], at["stride"], at["padding"], at["dilation"], strict=True))


def _shape(x: Shape, *, ceil_mode: bool, **fields: Any) -> Shape:
    extents = []
    for n, k, stride, padding, dilation in _axes(shapes.of_rank(x, 3, 4), **fields):
        if padding > k // 2:
            raise InvalidArgument(f"a padding of {padding} is more than half a kernel of {k}")
        last = (n + 2 * padding - dilation * (k - 1) - 1 + ceil_mode * (stride - 1)) // stride
        extents.append(n and last + (last * stride < n + padding))  # No window starts beyond the input.
    if min(extents) < 1:
        raise ShapeMismatch(f"the dilated kernel is larger than the padded input {list(x[2:])}")
    return shapes.allowed((*x[:2], *extents))


def _windows(x: Tensor, filler: float, **fields: Any) -> tuple[Tensor, Array, Shape]:
    """The windows as `[N, C, taps, outputs]`, the places that they read, and the shape of the result."""
    shape, (_, kernel, stride, padding, dilation) = (
        _shape(x.shape, **fields),
        zip(*_axes(x.shape, **fields), strict=True),
    )
    taps, outputs = taps_and_outputs(kernel, shape[2:])
    places = outputs * stride + taps * dilation - padding
    return read_at(x, places, filler).reshape((*shape[:2], prod(kernel), prod(shape[2:]))), places, shape


def _factors(x: Shape, **fields: Any) -> dict[str, bool]:
    return remainders(x, **_listed(x, **fields))


def _layers() -> Iterator[Drawn]:
    for k, stride, padding, ceil_mode in product((2, 3, 7), (1, 2), (0, 1), (False, True)):
        sliding = {"kernel": (k, k), "stride": (stride, stride), "padding": (padding, padding)}
        yield [(2, 8, 7, 7)], {**sliding, "ceil_mode": ceil_mode}


def _samples(*names: str, flags: tuple[str, ...]) -> Samples:
    def draw(choices: Choices, x: Shape) -> Drawn:
        if choices.one_in(4, shrinks_to=True):
            return [], {"kernel": tuple(min(n, choices.pick((2, 3))) for n in x[2:])}
        fields = drawn_per_axis(choices, x, "stride", "padding", *names)
        # So that every window holds an element of x.
        dilations = tuple(map(min, x[2:], fields.get("dilation", (1, 1))))
        kernel = tuple(
            min(choices.pick((2, 3, 1, 4)), (n - 1) // d + 1) for n, d in zip(x[2:], dilations, strict=True)
        )
        fields |= {
            "kernel": kernel,
            "padding": tuple(min(p, k // 2) for p, k in zip(fields["padding"], kernel, strict=True)),
        }
        return [], {
            **fields,
            **dict.fromkeys(names, dilations),
            **{flag: choices.one_in(2) for flag in flags},
        }

    return Samples(
        draw,
        ranks=(3, 4),
        accepts=lambda x, corners: 0 not in x[1:],
        group="windows",
        factors=_factors,
        layers=_layers,
        cases=60,
    )


def _of_each_window(pool: Callable[[Array, int], Any], x: Array, **fields: Any) -> Array:
    """`pool` is given the window's elements of x, and how many it has if the padding counts."""
    y = np.empty(_shape(x.shape, **fields), object)
    for image, channel, *at in np.ndindex(y.shape):
        axes = zip(at, _axes(x.shape, **fields), strict=True)
        reads = [range(i * s - p, n + p, d)[:k] for i, (n, k, s, p, d) in axes]
        inside = [[j for j in read if 0 <= j < n] for read, n in zip(reads, x.shape[2:], strict=True)]
        y[image, channel, *at] = pool(x[image, channel][np.ix_(*inside)], prod(map(len, reads)))
    return y


@op(
    samples=_samples("dilation", flags=("ceil_mode",)).but(hazards=["ties"]),
    meaning=partial(_of_each_window, lambda window, _: window.max()),
    exact=True,
    shape=_shape,
    explicit_fields=_listed,
)
def max_pool(
    x: Tensor,
    *,
    kernel: int | Integers,
    stride: int | Integers | None = None,
    padding: int | Integers = 0,
    dilation: int | Integers = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """PyTorch's `max_pool1d` and `max_pool2d`: 0 + the first element of each window that is greatest or NaN.
    The stride is by default the kernel."""
    windows, places, shape = _windows(
        x, -inf, kernel=kernel, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode
    )
    taps, outputs = windows.shape[2:]
    is_real = lies_within(places, x.shape[2:]).reshape(taps, outputs)
    is_greatest = windows.equal(windows).where(windows.equal(windows.max(2, keepdims=True)), 1)
    priority = is_greatest.where(np.where(is_real, np.arange(taps, 0, -1)[:, None], 0), 0)
    return priority.equal(priority.max(2, keepdims=True)).where(windows, 0).sum(2).reshape(shape)


def max_of_windows(x: Tensor, **fields: Any) -> Tensor:
    windows, _, shape = _windows(x, -inf, **fields)
    return windows.max(2).reshape(shape)


bounded_as(max_pool)(max_of_windows)  # It allows any share of a tie.


@op(
    samples=_samples(flags=("ceil_mode", "count_include_pad")).but(
        long_sums=lambda n: [([(1, 2, n)], {"kernel": (n,)})]
    ),
    meaning=lambda x, **fields: _of_each_window(
        lambda window, padded: window.sum() / (padded if fields["count_include_pad"] else window.size),
        x,
        **fields,
    ),
    shape=_shape,
    explicit_fields=_listed,
)
def avg_pool(
    x: Tensor,
    *,
    kernel: int | Integers,
    stride: int | Integers | None = None,
    padding: int | Integers = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """PyTorch's `avg_pool1d` and `avg_pool2d`: one sum over each padded window, divided by its count. What
    `ceil_mode` adds beyond the padding never counts."""
    windows, counts, shape = _counted(
        x, count_include_pad, kernel=kernel, stride=stride, padding=padding, ceil_mode=ceil_mode
    )
    return (windows.sum(2) / x.new_tensor(counts)).reshape(shape)


def _counted(x: Tensor, count_include_pad: bool, **fields: Any) -> tuple[Tensor, Array, Shape]:
    """As `_windows`, with each window's count in place of its places."""
    windows, places, shape = _windows(x, 0, **fields)
    margin = np.array(per_axis(x.shape, padding=fields["padding"])["padding"]) * count_include_pad
    are_counted = lies_within(places + margin, (x.shape[2:] + 2 * margin).tolist())
    return windows, are_counted.reshape(windows.shape[2:]).sum(0), shape


@bounded_in_16_bits_as(avg_pool)
def _(x: Tensor, **fields: Any) -> Tensor:
    """Through a mean, whose sum and count may not overflow."""
    windows, counts, shape = _counted(x, **fields)
    return (windows.mean(2) * x.new_tensor(windows.shape[2] / counts)).reshape(shape)
