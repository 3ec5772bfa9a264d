"""Faults in the ops that move cells."""

from collections.abc import Sequence

import numpy as np

from tapelaws.model.tensors import Array, Shape
from tapelaws.mutants.registry import mutant
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops import movement
from tapelaws.reference.ops.rule import Recorded, Sent


@mutant("reshape_by_columns", caught_by="value.reshape", op="reshape")
def reshape_by_columns(ar: Arithmetic, x: Array, shape: Shape) -> Recorded:
    """`reshape` keeps the column-major order."""
    return x.reshape(shape, order="F"), movement.reshape(ar, x, shape)[1]


@mutant("reshape_vjp_by_columns", caught_by="vjp.reshape", op="reshape")
def reshape_vjp_by_columns(ar: Arithmetic, x: Array, shape: Shape) -> Recorded:
    """The VJP of `reshape` keeps the column-major order."""
    return x.reshape(shape), lambda g: [(0, g.reshape(x.shape, order="F"))]


@mutant("transpose_relabels", caught_by="value.transpose", op="transpose")
def transpose_relabels(ar: Arithmetic, x: Array, axes: Sequence[int]) -> Recorded:
    """`transpose` permutes the extents, and leaves the cells where they lie."""
    return movement.reshape(ar, x, x.transpose(axes).shape)


@mutant("transpose_vjp_not_inverted", caught_by="vjp.transpose", op="transpose")
def transpose_vjp_not_inverted(ar: Arithmetic, x: Array, axes: Sequence[int]) -> Recorded:
    """The VJP of `transpose` permutes again, where it should undo the permutation."""
    return x.transpose(axes), lambda g: [(0, g.transpose(axes).reshape(x.shape))]


@mutant("slice_count_rounded_down", caught_by="value.slice", op="slice")
def slice_count_rounded_down(
    ar: Arithmetic, x: Array, axis: int, start: int, stop: int, step: int = 1
) -> Recorded:
    """`slice` leaves out its last cell if no whole step follows it."""
    return movement.slice_(ar, x, axis, start, max(stop - step + 1, 0), step)


@mutant("slice_vjp_added", caught_by="vjp.slice", op="slice")
def slice_vjp_added(ar: Arithmetic, x: Array, axis: int, start: int, stop: int, step: int = 1) -> Recorded:
    """The VJP of `slice` adds g to zeros, which turns -0.0 into +0.0."""
    value, vjp = movement.slice_(ar, x, axis, start, stop, step)
    return value, lambda g: vjp(g + 0)


@mutant("concat_skips_repeats", caught_by="value.concat", op="concat")
def concat_skips_repeats(ar: Arithmetic, *parts: Array, axis: int) -> Recorded:
    """`concat` takes an operand that is given twice only once."""
    return movement.concat(ar, *{id(part): part for part in parts}.values(), axis=axis)


@mutant("concat_sends_backwards", caught_by="vjp.concat", op="concat")
def concat_sends_backwards(ar: Arithmetic, *parts: Array, axis: int) -> Recorded:
    """`concat` sends to its last operand first."""
    value, vjp = movement.concat(ar, *parts, axis=axis)
    return value, lambda g: vjp(g)[::-1]


@mutant("indices_sorted", caught_by="value.index_select", op="index_select")
def indices_sorted(ar: Arithmetic, x: Array, axis: int, indices: Sequence[int]) -> Recorded:
    """`index_select` sorts its indices."""
    return movement.index_select(ar, x, axis, sorted(indices))


@mutant("scatter_assigns", caught_by="calculus.exact", op="index_select")
def scatter_assigns(ar: Arithmetic, x: Array, axis: int, indices: Sequence[int]) -> Recorded:
    """The VJP of `index_select` stores, so only the last read of a cell counts."""

    def assigned(g: Array) -> Sent:
        totals = np.zeros(x.shape, x.dtype)
        totals.swapaxes(0, axis)[list(indices)] = g.swapaxes(0, axis)
        return [(0, totals)]

    return movement.index_select(ar, x, axis, indices)[0], assigned


@mutant("scatter_descends", caught_by="vjp.index_select", op="index_select")
def scatter_descends(ar: Arithmetic, x: Array, axis: int, indices: Sequence[int]) -> Recorded:
    """The VJP of `index_select` adds in descending position."""
    backwards = movement.index_select(ar, x, axis, indices[::-1])[1]
    return movement.index_select(ar, x, axis, indices)[0], lambda g: backwards(np.flip(g, axis))


@mutant("transpose_tail_skipped", caught_by="edges.movement", op="transpose")
def transpose_tail_skipped(ar: Arithmetic, x: Array, axes: Sequence[int]) -> Recorded:
    """Past 256 cells, `transpose` leaves out the columns that do not fill a last tile of 16."""
    value, vjp = movement.transpose(ar, x, axes)
    if value.size > 256:
        value[..., value.shape[-1] // 16 * 16 :] = 0
    return value, vjp
