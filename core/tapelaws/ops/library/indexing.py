"""Reading by a list of indices, and adding by one."""

from dataclasses import replace
from math import prod

import numpy as np

from tapelaws.model.refusals import IndexOutOfRange, ShapeMismatch, ValueCountMismatch
from tapelaws.ops.kit import Array, Ball, Bounded, Integers, Shape, Tensor, added_in_turn, primitive, shapes
from tapelaws.ops.samples import Choices, Drawn, movement, some_axis


def _along_an_axis(choices: Choices, x: Shape) -> tuple[int, int]:
    """An axis, and how many indices to have along it."""
    axis = some_axis(choices, x)
    return axis, x[axis] and choices.extent(shapes.with_extent(x, axis, 1)) + choices.pick((0, 3))


def _indices(choices: Choices, extent: int, count: int) -> tuple[int, ...]:
    """With replacement, and often from so few that each comes many times."""
    rng = choices.generator()
    return tuple(rng.choice(rng.permutation(extent)[: choices.pick((None, 2))], count).tolist())


def _require_within(x: Shape, axis: int, indices: Integers) -> None:
    extent = x[shapes.axis_index(len(x), axis)]
    if any(not 0 <= index < extent for index in set(indices)):
        index = next(index for index in indices if not 0 <= index < extent)
        raise IndexOutOfRange(f"index {index} does not lie within an extent of {extent}")


def _draw_selection(choices: Choices, x: Shape) -> Drawn:
    axis, count = _along_an_axis(choices, x)
    return [], {"axis": axis, "indices": _indices(choices, x[axis], count)}


def _selected(x: Array, axis: int, indices: Integers) -> Array:
    return x.take(np.array(indices, np.int64), axis)


def _repeats(x: Shape, axis: int, indices: Integers) -> dict[str, bool]:
    return {"an index repeats": len(set(indices)) < len(indices)}


@primitive(samples=movement(_draw_selection).but(factors=_repeats), meaning=_selected, exact=True)
def index_select(x: Shape, *, axis: int, indices: Integers) -> Shape:
    """Along `axis`, step j is step `indices[j]` of x."""
    _require_within(x, axis, indices)
    return shapes.with_extent(x, axis, len(indices))


def _for_each_element(g: Shape, axis: int, indices: Integers) -> Array:
    along_the_axis = np.reshape(indices, shapes.with_extent((1,) * len(g), axis, len(indices)))
    return np.broadcast_to(along_the_axis, g).ravel()


@index_select.derivative
def _(g: Tensor, y: Tensor, x: Tensor, axis: int, indices: Integers) -> Tensor:
    """each element a fold of the elements of g that read it, in ascending j, in either profile."""
    return g.new_full(x.shape, 0).scatter_add(g, axis, _for_each_element(g.shape, axis, indices).tolist())


@index_select.bound
def _(x: Ball, axis: int, indices: Integers) -> Bounded:
    def vjp(g: Ball) -> list[Ball]:
        targets = flat_positions(x.shape, g.shape, axis, _for_each_element(g.shape, axis, indices))
        return [_totals_of_balls(g, x.shape, targets)]

    return x.moved(lambda part: _selected(part, axis, indices)), vjp


def _draw_scatter(choices: Choices, base: Shape) -> Drawn:
    axis, count = _along_an_axis(choices, base)
    source = shapes.with_extent(tuple(n - (n > 1 and choices.one_in(6)) for n in base), axis, count)
    return [source], {"axis": axis, "indices": _indices(choices, base[axis], prod(source))}


def flat_positions(base: Shape, source: Shape, axis: int, indices: Integers | Array) -> Array:
    """For each element of the source, the flat position of the element of the base that it joins."""
    if not prod(source):
        return np.zeros(0, np.int64)
    places = np.indices(source).reshape(len(source), -1)
    places[axis] = indices
    return np.asarray(np.ravel_multi_index(tuple(places), base))


def _totals(source: Array, base: Shape, targets: Array) -> Array:
    totals = np.zeros(prod(base), source.dtype)
    np.add.at(totals, targets, source.ravel())
    return totals.reshape(base)


def _totals_of_balls(source: Ball, base: Shape, targets: Array) -> Ball:
    """It may be a product with a one-hot matrix, so one lost element may corrupt the others."""
    counts = np.bincount(targets, minlength=prod(base))
    terms = counts.max(initial=1) * source.terms
    totals = replace(source.moved(lambda part: _totals(part, base, targets)), terms=terms)
    totals = totals.rounded(terms).only_where(np.asarray(source.is_bounded.all()))
    return added_in_turn(totals.stored(), counts.reshape(base) - 2) if terms > source.terms else totals


@primitive(
    samples=movement(_draw_scatter).but(cases=60),
    meaning=lambda base, source, **at: (
        base + _totals(source, base.shape, flat_positions(base.shape, source.shape, **at))
    ),
    exact=True,
)
def scatter_add(base: Shape, source: Shape, *, axis: int, indices: Integers) -> Shape:
    """Each element of the source has an index, which replaces its own along `axis`. Each element of the
    result is the base's + a fold of those that land on it, in row-major order, in either profile."""
    along = shapes.axis_index(len(base), axis)
    if len(source) != len(base) or any(n > base[k] for k, n in enumerate(source) if k != along):
        raise ShapeMismatch(f"shape {list(source)} does not lie within {list(base)} beside axis {along}")
    if len(indices) != prod(source):
        raise ValueCountMismatch(f"there are {len(indices)} indices for {prod(source)} elements")
    _require_within(base, axis, indices)
    return base


@scatter_add.derivative
def _(g: Tensor, y: Tensor, base: Tensor, source: Tensor, axis: int, indices: Integers) -> list[Tensor]:
    """g to the base; then to each element of the source, the element of g that it landed on."""
    targets = flat_positions(base.shape, source.shape, axis, indices).tolist()
    return [g, g.reshape(g.size).index_select(0, targets).reshape(source.shape)]


@scatter_add.bound
def _(base: Ball, source: Ball, axis: int, indices: Integers) -> Ball:
    targets = flat_positions(base.shape, source.shape, axis, indices)
    total = base + _totals_of_balls(source, base.shape, targets)
    if not base.precision.storage:
        return total
    # Each element may be added to the base in turn.
    counts = np.bincount(targets, minlength=base.mid.size).reshape(base.shape)
    return added_in_turn(total, counts - 1)
