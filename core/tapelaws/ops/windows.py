"""What convolutions and pools share: a window that slides over the spatial axes of `[N, C, ...]`."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.samples import Choices
from tapelaws.ops.tensor import Tensor

LEAST = {"kernel": 1, "stride": 1, "padding": 0, "dilation": 1, "output_padding": 0}


def per_axis(x: Shape, *_: Shape, **fields: Any) -> dict[str, Shape]:
    """Those of the fields that have an entry for each spatial axis. One number stands for all of them."""
    count = len(x[2:])
    listed = {
        name: (n,) * count if isinstance(n, int) else tuple(n) for name, n in fields.items() if name in LEAST
    }
    for name, entries in listed.items():
        if len(entries) != count or not all(LEAST[name] <= n < 2**31 for n in entries):
            raise InvalidArgument(
                f"{name} takes a number from {LEAST[name]} to 2^31 - 1 for each of the {count} spatial "
                f"axes, not {list(entries)}"
            )
    return listed


def drawn_per_axis(choices: Choices, x: Shape, *names: str) -> dict[str, Shape]:
    return {name: tuple(LEAST[name] + choices.pick((0, 0, 1, 2)) for _ in x[2:]) for name in names}


def remainders(x: Shape, kernel: Shape, stride: Any, padding: Any, dilation: Any = 1) -> dict[str, bool]:
    """For each spatial axis, whether the stride leaves elements behind the last whole window."""
    room = np.add(x[2:], 2 * np.asarray(padding)) - np.multiply(dilation, np.subtract(kernel, 1)) - 1
    return {f"remainder[{axis}]": bool(rest) for axis, rest in enumerate(room % stride)}


def taps_and_outputs(kernel: Shape, y: Sequence[int]) -> list[Array]:
    """Every pair of a tap of the kernel and a position of the result, by tap and then by position."""
    return np.split(np.indices((*kernel, *y)).reshape(2 * len(y), -1).T, 2, axis=1)


def lies_within(places: Array, extents: Sequence[int]) -> Array:
    return np.asarray(((places >= 0) & (places < extents)).all(1))


def read_at(x: Tensor, places: Array, padding: float) -> Tensor:
    """For each image and channel, the elements at these spatial places, or `padding` where there is none."""
    extents = x.shape[2:]
    flat = places @ [prod(extents[axis + 1 :]) for axis in range(len(extents))]
    padded = x.reshape((*x.shape[:2], prod(extents))).concat(x.new_full((*x.shape[:2], 1), padding), axis=2)
    return padded.index_select(2, np.where(lies_within(places, extents), flat, prod(extents)).tolist())
