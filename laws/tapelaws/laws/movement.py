"""The ops that only move elements. Each is a map from an element of its result to the element that it is read
from."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tapelaws.laws.twins import spliced
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.registry import OPS

At: TypeAlias = tuple[int, ...]
Origin: TypeAlias = tuple[int, At]
"""An operand's position, and an element of it."""


def _with(at: At, axis: int, index: int) -> At:
    return spliced(at, axis % len(at), index)


def _reshape(at: At, x: Shape, shape: Shape) -> Origin:
    position = sum(index * prod(shape[axis + 1 :]) for axis, index in enumerate(at))
    return 0, tuple(position // prod(x[axis + 1 :]) % extent for axis, extent in enumerate(x))


def _broadcast_to(at: At, x: Shape, shape: Shape) -> Origin:
    return 0, tuple(index % extent for index, extent in zip(at[len(at) - len(x) :], x, strict=True))


def _transpose(at: At, x: Shape, axes: At) -> Origin:
    index_along = {axis % len(x): index for axis, index in zip(axes, at, strict=True)}
    return 0, tuple(index_along[axis] for axis in range(len(x)))


def _slice(at: At, x: Shape, axis: int, start: int, stop: int, step: int) -> Origin:
    return 0, _with(at, axis, start + step * at[axis])


def _concat(at: At, *parts: Shape, axis: int) -> Origin:
    steps = [(position, index) for position, part in enumerate(parts) for index in range(part[axis])]
    position, index = steps[at[axis]]
    return position, _with(at, axis, index)


def _index_select(at: At, x: Shape, axis: int, indices: At) -> Origin:
    return 0, _with(at, axis, indices[at[axis]])


ORIGINS: Mapping[str, Callable[..., Origin]] = {
    "reshape": _reshape,
    "broadcast_to": _broadcast_to,
    "transpose": _transpose,
    "slice": _slice,
    "concat": _concat,
    "index_select": _index_select,
}


def moved(op: str, *operands: Array, **fields: Any) -> Array:
    shapes = [operand.shape for operand in operands]
    result = np.empty(OPS[op].shape(*shapes, **fields), operands[0].dtype)
    for at in np.ndindex(result.shape):
        position, origin = ORIGINS[op](at, *shapes, **fields)
        result[at] = operands[position][origin]
    return result


def scattered(base: Array, source: Array, axis: int, indices: At) -> Array:
    totals = np.zeros_like(base)
    for at, index in zip(np.ndindex(source.shape), indices, strict=True):
        totals[_with(at, axis, index)] += source[at]
    return np.asarray(base + totals)
