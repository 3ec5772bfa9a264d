"""The ops that only move cells. Each is a map from a cell of its result to the cell that it is read from."""

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tapelaws.laws.registry import law
from tapelaws.laws.single_op import expect_sent, expect_value, fields_of, gradient, operands
from tapelaws.laws.twins import spliced
from tapelaws.model.backend import Backend
from tapelaws.model.cases import TapeCase
from tapelaws.model.ops import OPS
from tapelaws.model.tensors import Array, Shape
from tapelaws.strategies.single_ops import one_op, one_op_with_slots

At: TypeAlias = tuple[int, ...]
Origin: TypeAlias = tuple[int, At]
"""An operand's position, and a cell of it."""


def _with(at: At, axis: int, index: int) -> At:
    return spliced(at, axis % len(at), index)


def _reshape(at: At, x: Shape, shape: Shape) -> Origin:
    position = sum(index * prod(shape[axis + 1 :]) for axis, index in enumerate(at))
    return 0, tuple(position // prod(x[axis + 1 :]) % extent for axis, extent in enumerate(x))


def _transpose(at: At, x: Shape, axes: At) -> Origin:
    index_along = {axis % len(x): index for axis, index in zip(axes, at, strict=True)}
    return 0, tuple(index_along[axis] for axis in range(len(x)))


def _slice(at: At, x: Shape, axis: int, start: int, stop: int, step: int = 1) -> Origin:
    return 0, _with(at, axis, start + step * at[axis])


def _concat(at: At, *parts: Shape, axis: int) -> Origin:
    steps = [(position, index) for position, part in enumerate(parts) for index in range(part[axis])]
    position, index = steps[at[axis]]
    return position, _with(at, axis, index)


def _index_select(at: At, x: Shape, axis: int, indices: At) -> Origin:
    return 0, _with(at, axis, indices[at[axis]])


ORIGINS: Mapping[str, Callable[..., Origin]] = {
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "concat": _concat,
    "index_select": _index_select,
}


def _result_shape(op: str, given: list[Array], fields: Mapping[str, Any]) -> Shape:
    return OPS[op].shape(*(operand.shape for operand in given), **fields)


def origins(op: str, given: list[Array], fields: Mapping[str, Any]) -> Iterator[tuple[At, Origin]]:
    for at in np.ndindex(_result_shape(op, given, fields)):
        yield at, ORIGINS[op](at, *(operand.shape for operand in given), **fields)


def moved(op: str, *given: Array, **fields: Any) -> Array:
    result = np.empty(_result_shape(op, list(given), fields), given[0].dtype)
    for at, (position, origin) in origins(op, list(given), fields):
        result[at] = given[position][origin]
    return result


def expect_moved(backend: Backend, case: TapeCase) -> None:
    expect_value(backend, case, moved(case.nodes[-1].op, *operands(case), **fields_of(case)))


def expect_moved_back(backend: Backend, case: TapeCase, *, adding: bool = False) -> None:
    g, sent = gradient(case), [np.zeros_like(operand) for operand in operands(case)]
    for at, (position, origin) in origins(case.nodes[-1].op, operands(case), fields_of(case)):
        sent[position][origin] = sent[position][origin] + g[at] if adding else g[at]
    expect_sent(backend, case, *sent)


@law("value.reshape", given=one_op("reshape"), examples=50)
def reshape_value(backend: Backend, case: TapeCase) -> None:
    """`reshape` keeps the cells in their row-major order."""
    expect_moved(backend, case)


@law("vjp.reshape", given=one_op_with_slots("reshape"), examples=50)
def reshape_vjp(backend: Backend, case: TapeCase) -> None:
    """`reshape` sends g, in the shape of its operand."""
    expect_moved_back(backend, case)


@law("value.transpose", given=one_op("transpose"), examples=60)
def transpose_value(backend: Backend, case: TapeCase) -> None:
    """Axis i of a `transpose` is axis axes[i] of its operand."""
    expect_moved(backend, case)


@law("vjp.transpose", given=one_op_with_slots("transpose"), examples=60)
def transpose_vjp(backend: Backend, case: TapeCase) -> None:
    """`transpose` sends each cell of g back to where its value came from."""
    expect_moved_back(backend, case)


@law("value.slice", given=one_op("slice"))
def slice_value(backend: Backend, case: TapeCase) -> None:
    """Along its axis, `slice` takes start, start + step and so on, while that is below stop."""
    expect_moved(backend, case)


@law("vjp.slice", given=one_op_with_slots("slice"))
def slice_vjp(backend: Backend, case: TapeCase) -> None:
    """`slice` sends each cell of g, unchanged, to where its value came from, and +0.0 to the rest."""
    expect_moved_back(backend, case)


@law("value.concat", given=one_op("concat"))
def concat_value(backend: Backend, case: TapeCase) -> None:
    """`concat` lays its operands end to end along its axis."""
    expect_moved(backend, case)


@law("vjp.concat", given=one_op_with_slots("concat"))
def concat_vjp(backend: Backend, case: TapeCase) -> None:
    """`concat` sends each operand its stretch of g, in operand order."""
    expect_moved_back(backend, case)


@law("value.index_select", given=one_op("index_select"))
def index_select_value(backend: Backend, case: TapeCase) -> None:
    """Along its axis, step j of `index_select` is step indices[j] of its operand."""
    expect_moved(backend, case)


@law("vjp.index_select", given=one_op_with_slots("index_select"))
def index_select_vjp(backend: Backend, case: TapeCase) -> None:
    """In either profile, `index_select` sends each cell a fold from +0.0 of the cells of g that read it, in
    ascending position."""
    expect_moved_back(backend, case, adding=True)
