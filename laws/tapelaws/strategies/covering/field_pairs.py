"""A few placements that together have every pair of field values that can meet."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np

from tapelaws.ops.record import Op
from tapelaws.strategies.covering.placements import Placement, Placements
from tapelaws.strategies.covering.scenes import Situation

MOST_LISTS = 16
"""A field with more different lists than this holds data, such as indices, and not a setting."""
Row: TypeAlias = tuple[tuple[str, Hashable], ...]
"""Each factor with its value. A factor is a field, an entry of one, or a fact that the op's samples name."""


def situations(placements: Placements) -> Iterator[Situation]:
    op = placements.op
    if op.fields or op.samples.factors:
        for row, placement in covering(op, placements.pool).items():
            name = ", ".join(f"{factor}={value}" for factor, value in row if value is not None)
            yield Situation(name or "the defaults", partial(list, [placement]))


def covering(op: Op, pool: Sequence[Placement]) -> dict[Row, Placement]:
    """Greedily. A placement with an extent of 1 is taken only for the pairs that no other has."""
    rows, chosen, covered = rows_of(op, pool), {}, set[Row]()
    for is_full in (True, False):
        candidates = {row: one for row, one in zip(rows, pool, strict=True) if one.is_full == is_full}
        gains = {row: pairs_in(row) for row in candidates}
        while gains := {row: new for row, pairs in gains.items() if (new := pairs - covered)}:
            row = max(gains, key=lambda row: len(gains[row]))
            chosen[row] = candidates[row]
            covered |= gains[row]
    return chosen


def pairs_in(row: Row) -> set[Row]:
    return set(combinations_with_replacement(row, 2))


def rows_of(op: Op, pool: Sequence[Placement]) -> list[Row]:
    values = {name: {one.fields.get(name) for one in pool} for name in op.fields}
    lists = {name: [x for x in own if isinstance(x, tuple)] for name, own in values.items()}

    def factors(placement: Placement) -> Iterator[tuple[str, Any]]:
        rank = len(placement.operands[op.samples.main])
        if op.most_operands > op.arity:
            yield "operands", len(placement.operands)
        for name in op.fields:
            value = placement.fields.get(name)
            if name in ("axis", "axes") and value is not None:
                yield name, tuple(axis % max(rank, 1) for axis in value) if name == "axes" else value % rank
                yield "negative axis", bool((np.asarray(value) < 0).any())
            elif not isinstance(value, tuple):
                yield name, value
            elif max(map(len, lists[name])) <= 2:  # One entry for each spatial axis.
                yield from ((f"{name}[{k}]", entry) for k, entry in enumerate(value))
            elif len(lists[name]) > MOST_LISTS:
                yield f"repeats in {name}", len(set(value)) < len(value)
            else:
                yield name, value
        if op.samples.factors:
            yield from op.samples.factors(*placement.operands, **{**op.defaults, **placement.fields}).items()

    return [tuple(dict(factors(one)).items()) for one in pool]
