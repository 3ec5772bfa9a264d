"""The distributions that inputs and cotangents are drawn from, and the layouts of a cotangent."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from tapelaws.model.tensors import Array, Shape, addresses

Draw: TypeAlias = Callable[[Generator, Shape], Array]


def _normal(scale: float = 1, mean: float = 0) -> Draw:
    return lambda rng, shape: rng.standard_normal(shape) * scale + mean


def _marked(shape: Shape, position: int) -> Array:
    """True at that position of each row."""
    return np.broadcast_to(np.arange(shape[-1]) == position % max(shape[-1], 1) if shape else True, shape)


def _one_element(position: int) -> Draw:
    return lambda rng, shape: (np.arange(prod(shape)) == position % max(prod(shape), 1)).reshape(shape) * 1.0


def _rising(rng: Generator, shape: Shape) -> Array:
    """Along the last two axes, so that a running maximum keeps changing."""
    ramps = [np.linspace(0, 2, n).reshape(-1, *[1] * k) for k, n in enumerate(reversed(shape[-2:]))]
    return np.asarray(sum(ramps, rng.standard_normal(shape) / 4))


def _some_rows_zero(rng: Generator, shape: Shape) -> Array:
    is_kept = np.arange(prod(shape[:-1])).reshape(*shape[:-1], 1) % 3 != 1
    return np.asarray(rng.standard_normal(shape) * is_kept).reshape(shape)


DISTRIBUTIONS: dict[str, Draw] = {
    "normal": _normal(),
    "small": _normal(2.0**-4),
    "tiny": _normal(2.0**-9),
    "minute": _normal(2.0**-16),
    "large": _normal(4),
    "huge": _normal(48),
    "loss-scaled": _normal(256),
    "positive": lambda rng, shape: rng.uniform(0.5, 1.5, shape),
    "negative": lambda rng, shape: rng.uniform(-4, -1, shape),
    "far above zero": _normal(1, 100),
    "far below zero": _normal(1, -100),
    "offset by channel": lambda rng, shape: rng.standard_normal(shape) / 8 + rng.standard_normal(shape[-1:]),
    "constant": lambda rng, shape: np.full(shape, rng.uniform(0.3, 1.3)),
    "ones": lambda rng, shape: np.ones(shape),
    "integers": lambda rng, shape: rng.integers(-2, 3, shape) * 1.0,
    "sparse": lambda rng, shape: np.rint(rng.standard_normal(shape) * 2) * (rng.random(shape) < 1 / 8),
    "of all magnitudes": lambda rng, shape: rng.standard_normal(shape) * 2 ** rng.uniform(-12, 4, shape),
    "peaked first": lambda rng, shape: rng.standard_normal(shape) / 2 + 16 * _marked(shape, 0),
    "peaked last": lambda rng, shape: rng.standard_normal(shape) / 2 + 16 * _marked(shape, -1),
    "rising": _rising,
    "with rows of zeros": _some_rows_zero,
    "one in the first element": _one_element(0),
    "one in the last element": _one_element(-1),
}
CENTRED = {"normal", "small", "tiny", "large", "loss-scaled"}
"""Dense, with a mean of zero: their rounding errors are nearly independent."""

DOMAINS: dict[str, Callable[[Array], Array]] = {
    "anywhere": lambda x: x,
    "made positive": np.abs,
    "squeezed into 0 to 1": lambda x: (1 + x / (1 + abs(x))) / 2,
    "made negative": lambda x: -abs(x),
}
"""For a spec that is not defined everywhere."""


def scale_like(example: Array) -> float:
    """The power of 4 nearest its typical size, if it has one that a model's tensors might have."""
    size = float(np.sqrt(np.mean(np.square(example, dtype=np.float64)))) if example.size >= 16 else 1
    return float(4 ** np.rint(np.log(size) / np.log(4))) if 2.0**-12 <= size <= 2.0**6 else 1


class Strided(NamedTuple):
    """A cotangent as it lies in memory. What is not part of it is NaN."""

    memory: Array
    shape: Shape
    strides: Shape
    offset: int

    def values(self) -> Array:
        return np.asarray(self.memory[addresses(self.shape, self.strides, self.offset)])


def _strides(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _expanded(axis: int) -> Callable[[Shape], tuple[Shape, int]]:
    def layout(shape: Shape) -> tuple[Shape, int]:
        gone = axis % len(shape)
        kept = _strides(shape[:gone] + shape[gone + 1 :])
        return (*kept[:gone], 0, *kept[gone:]), 0

    return layout


LAYOUTS: dict[str, Callable[[Shape], tuple[Shape, int]]] = {
    "contiguous": lambda shape: (_strides(shape), 0),
    "transposed": lambda shape: (_strides(shape[::-1])[::-1], 0),
    "cut from longer rows": lambda shape: (_strides((*shape[:-1], shape[-1] + 3)), 1),
    "with every other element": lambda shape: (tuple(2 * stride for stride in _strides(shape)), 0),
    "expanded along the first axis": _expanded(0),
    "expanded along the last axis": _expanded(-1),
    "expanded from one number": lambda shape: ((0,) * len(shape), 0),
}
"""The strides and the offset that the backward of `.T`, `cat`, `stack` and `sum` leave."""
DENSE = {"contiguous", "transposed", "cut from longer rows", "with every other element"}


def laid_out(values: Array, layout: str) -> Strided:
    """Where elements share a place, the last one stays. A kernel that ignores the strides stays in memory."""
    strides, offset = LAYOUTS[layout](values.shape) if values.ndim else ((), 0)
    places = addresses(values.shape, strides, offset)
    memory = np.full(max(places.max(initial=0) + 1, offset + values.size), np.nan)
    memory[places] = values
    return Strided(memory, values.shape, strides, offset)
