"""Faults in the ops that move elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.in_one_op import altered, wrong_value, wrong_vjp
from tapelaws.mutants.registry import mutant, right
from tapelaws.ops import Tensor
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.primitives import Recorded


def _by_columns(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x.transpose(range(x.ndim)[::-1]).reshape(shape[::-1]).transpose(range(len(shape))[::-1])


wrong_value("reshape", "reshape_by_columns", "It keeps the column-major order.", _by_columns)
wrong_value(
    "transpose", "transpose_relabels", "No element moves.", lambda x, axes: x.reshape(x.transpose(axes).shape)
)
wrong_value(
    "index_select",
    "indices_sorted",
    "It sorts them.",
    lambda x, axis, indices: x.index_select(axis, sorted(indices)),
)
wrong_vjp(
    "reshape", "reshape_vjp_by_columns", "It is column-major.", lambda g, y, x, **_: _by_columns(g, x.shape)
)
wrong_vjp(
    "transpose",
    "transpose_vjp_not_inverted",
    "It permutes again, where it should undo the permutation.",
    lambda g, y, x, axes: g.transpose(axes).reshape(x.shape),
)
mutant("slice_vjp_added", caught_by="vjp.slice", op="slice", fault="It adds g to zeros, which loses -0.0.")(
    altered("slice", sent=lambda part: part + 0)
)


@mutant("slice_count_rounded_down", caught_by="value.slice", op="slice")
def slice_count_rounded_down(ar: Arithmetic, x: Array, stop: int, step: int = 1, **fields: int) -> Recorded:
    """`slice` leaves out its last element if no whole step follows it."""
    return right("slice")(ar, x, stop=max(stop - step + 1, 0), step=step, **fields)


@mutant("concat_skips_repeats", caught_by="value.concat", op="concat")
def concat_skips_repeats(ar: Arithmetic, *parts: Array, axis: int) -> Recorded:
    """`concat` takes an operand that is given twice only once."""
    return right("concat")(ar, *{id(part): part for part in parts}.values(), axis=axis)


@mutant("concat_sends_backwards", caught_by="vjp.concat", op="concat")
def concat_sends_backwards(ar: Arithmetic, *parts: Array, axis: int) -> Recorded:
    """`concat` sends to its last operand first."""
    value, vjp = right("concat")(ar, *parts, axis=axis)
    return value, lambda g: vjp(g)[::-1]


def scattering(choose: Any) -> Any:
    """An `index_select` whose VJP adds only the reads that `choose(indices)` lists, in that order."""

    def evaluate(ar: Arithmetic, x: Array, axis: int, indices: Sequence[int]) -> Recorded:
        reads = np.array(choose(indices), np.int64)
        _, vjp = right("index_select")(ar, x, axis=axis, indices=[indices[j] for j in reads])
        return right("index_select")(ar, x, axis=axis, indices=indices)[0], lambda g: vjp(g.take(reads, axis))

    return evaluate


mutant("scatter_assigns", caught_by="calculus.exact", op="index_select", fault="Only the last read counts.")(
    scattering(lambda indices: list({index: j for j, index in enumerate(indices)}.values()))
)
mutant("scatter_descends", caught_by="vjp.index_select", op="index_select", fault="It adds backwards.")(
    scattering(lambda indices: range(len(indices))[::-1])
)


@mutant("transpose_tail_skipped", caught_by="edges.movement", op="transpose")
def transpose_tail_skipped(ar: Arithmetic, x: Array, axes: Sequence[int]) -> Recorded:
    """Past 256 elements, `transpose` leaves out the columns that do not fill a last tile of 16."""
    value, vjp = right("transpose")(ar, x, axes=axes)
    if value.size > 256:
        value[..., value.shape[-1] // 16 * 16 :] = 0
    return value, vjp
