"""A few placements that together have every pair of field values that can meet."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np

from tapelaws.ops.record import Op
from tapelaws.strategies.covering.placements import Placement, Placements
from tapelaws.strategies.covering.scenes import Situation
from tapelaws.strategies.scope import Scope

SAMPLES_FOR_EACH_CHOICE = 1000
"""So many that the rarest pair is among them, which a test checks."""
MOST_LISTS = 16
"""A field with more different lists than this holds data, such as indices, and not a setting."""
Row: TypeAlias = tuple[tuple[str, Hashable], ...]
"""Each factor with its value. A factor is a field, an entry of one, or a fact that the op's samples name."""


def situations(placements: Placements) -> Iterator[Situation]:
    for row, placement in covering(placements.op, placements.scope).items():
        name = ", ".join(f"{factor}={value}" for factor, value in row if value is not None)
        yield Situation(name or "the defaults", partial(list, [placement]))


@lru_cache(maxsize=256)  # Three laws share it.
def covering(op: Op, scope: Scope) -> dict[Row, Placement]:
    """Greedily. A placement with an extent of 1 is taken only for the pairs that no other has."""
    placements = Placements(op, scope)
    pool = placements.sampled(SAMPLES_FOR_EACH_CHOICE * placements.choices)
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
    per_spatial_axis = {name for name, own in lists.items() if all(len(x) <= 2 for x in own)}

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
            elif name in per_spatial_axis:
                yield from ((f"{name}[{k}]", entry) for k, entry in enumerate(value))
            elif len(lists[name]) <= MOST_LISTS:
                yield name, value
        if op.samples.factors:
            yield from op.samples.factors(*placement.operands, **{**op.defaults, **placement.fields}).items()

    return [tuple(dict(factors(one)).items()) for one in pool]
