"""The norms of `[N, C, ...]`, whose weight and bias have an entry for each channel."""

from math import prod
from typing import Any

import numpy as np

from tapelaws.model.refusals import InvalidArgument
from tapelaws.ops.kit import Array, Choices, Drawn, Samples, Shape, Tensor, bounded_as, op, picked, shapes


def _draw(choices: Choices, x: Shape) -> Drawn:
    return [x[1:2]] * 2, picked(choices, {"eps": (None, None, 1e-3, 0.25)})


def _draw_groups(choices: Choices, x: Shape) -> Drawn:
    others, fields = _draw(choices, x)
    each_alone = x[1] if x[1] and x[2:] else 1  # Without a further axis, that would normalize single numbers.
    return others, {**fields, "groups": choices.pick([n for n in (1, 2, 3, each_alone) if x[1] % n == 0])}


_SAMPLES = Samples(
    _draw, range(2, 6), lambda x, corners: corners, group="norms", hazards=["variance"], cases=60
)


def _shape(x: Shape, weight: Shape, bias: Shape, eps: float, groups: int = 1) -> Shape:
    shapes.normalized(x, weight, bias, eps=eps, axis=1)
    if groups < 1 or x[1] % groups:
        raise InvalidArgument(f"{x[1]} channels cannot be split into {groups} groups")
    return x


def _meaning(x: Array, weight: Array, bias: Array, eps: float, groups: int | None = None) -> Array:
    y = np.empty_like(x)
    for image, channel in np.ndindex(x.shape[:2]):
        peers: Any = np.split(x[image], groups)[channel * groups // len(weight)] if groups else x[:, channel]
        variance = (peers**2).mean() - peers.mean() ** 2
        y[image, channel] = (x[image, channel] - peers.mean()) / (variance + eps) ** 0.5 * weight[
            channel
        ] + bias[channel]
    return y


def _standardized(x: Tensor, leading: int, eps: float) -> Tensor:
    """Over all axes after so many."""
    count = prod(x.shape[leading:])
    rows = x.reshape((*x.shape[:leading], count))
    return rows.layer_norm(x.new_full([count], 1), x.new_full([count], 0), eps=eps).reshape(x.shape)


def _by_channel(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    shape = (x.shape[1], *[1] * (x.ndim - 2))
    return x * weight.reshape(shape) + bias.reshape(shape)


@op(samples=_SAMPLES, meaning=_meaning, shape=_shape)
def batch_norm(x: Tensor, weight: Tensor, bias: Tensor, *, eps: float = 1e-5) -> Tensor:
    """n * weight + bias. n is a `layer_norm`, with ones and zeros, over each channel of the whole batch."""
    return _by_channel(_standardized(x.swapaxes(0, 1), 1, eps).swapaxes(0, 1), weight, bias)


@op(samples=_SAMPLES.but(draw=_draw_groups), meaning=_meaning, shape=_shape)
def group_norm(x: Tensor, weight: Tensor, bias: Tensor, *, groups: int, eps: float = 1e-5) -> Tensor:
    """n * weight + bias. n is a `layer_norm`, with ones and zeros, over each group of channels of each
    image."""
    grouped = x.reshape((x.shape[0], groups, prod(x.shape[1:]) // groups))
    return _by_channel(_standardized(grouped, 2, eps).reshape(x.shape), weight, bias)


def _rounded_once_more(body: Any) -> Any:
    """It may be x s w + (b - mean s w), which adds two terms to the bias."""
    return lambda *operands, **fields: body(*operands, **fields) * 1


for _norm in (batch_norm, group_norm):
    bounded_as(_norm)(_rounded_once_more(_norm.body))
