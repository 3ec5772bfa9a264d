"""Situations for 16 bits, in which a sum stalls and a count overflows unless they are kept in float32."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from tapelaws.model.cases import TapeCase
from tapelaws.model.shapes import with_extent
from tapelaws.model.tensors import Dtype
from tapelaws.ops.tallies import Tally, tally_of
from tapelaws.strategies.covering.long_axes import LONG, sized
from tapelaws.strategies.covering.placements import Placements
from tapelaws.strategies.covering.scenes import Scene, Situation, without_cancelling
from tapelaws.strategies.numbers import leaning

TERMS = {"bfloat16": 2**12 + 1, "float16": 2**14 + 1}
"""A running sum of ones stalls at 2^8 in bfloat16, and at 2^11 in float16."""
TRIAL = 256
"""At this length, it is found out which axes an op sums or counts along."""


def situations(placements: Placements, dtype: Dtype) -> Iterator[Situation]:
    op, (rank, summing) = placements.op, _axes_that_sum(placements)
    shares_ties = "ties" in op.samples.hazards and op.samples.group == "sums"
    tape = _all_tied if shares_ties else without_cancelling
    for one in _candidates(placements, rank, TERMS[dtype]):
        if one.name in summing and one.name == "along axis 0" and op.samples.group == "rows":
            yield one._replace(name=f"a sum of {TERMS[dtype]:,} ones {one.name}", tape=_from_ones)
        if one.name in summing:
            yield one._replace(name=f"a sum of {TERMS[dtype]:,} {one.name}", tape=tape)
    for one in _candidates(placements, rank, LONG) if dtype == "float16" else ():
        # A correction may be taken off a count.
        if one.name in summing and (shares_ties or summing[one.name].constant >= TRIAL - 2):
            yield one._replace(name=f"a count past 65,504 {one.name}", tape=tape, size="large")


@lru_cache(maxsize=4)  # The two dtypes share it.
def _axes_that_sum(placements: Placements) -> tuple[int, dict[str, Tally]]:
    """The lowest usual rank that has any, and by name those of its candidates."""
    for rank in sorted({placements.low_and_high_rank[0], min(placements.ranks)}):
        found = {
            candidate.name: tally
            for candidate in _candidates(placements, rank, TRIAL)
            for one in candidate.placements()[:1]
            if (tally := tally_of(placements.op, one.operands, one.fields)).terms >= TRIAL / 4
        }
        if found:
            break
    return rank, found


def _candidates(placements: Placements, rank: int, length: int) -> Iterator[Situation]:
    op = placements.op
    for axis in range(1 if op.samples.spanning else rank):  # A product's other axes follow.
        main = with_extent((4 if rank < 3 else 2,) * rank, axis, length)
        if not op.samples.own_axes:
            yield sized(placements, f"along axis {axis}", main, axis)
    for axis, name in enumerate(("rows", "terms", "columns")) if op.samples.spanning else ():
        operands = op.samples.spanning(*with_extent((4, 4, 4), axis, length))  # type: ignore[misc]
        yield Situation(f"over its {name}", partial(placements.valid, operands, {}))
    if placements.has_an_open_extent and not op.samples.spanning:
        yield sized(placements, "along its own axis", (2,) * rank, rank - 1, extent=length)
    for position in range(op.arity if op.samples.own_axes == 0 and op.arity > 1 else 0):
        operands = [(4,) if k == position else (length, 4) for k in range(op.arity)]
        yield Situation(f"back to {op.operand_name(position)}", partial(placements.on, operands))
    for k, (shapes, fields) in enumerate(op.samples.long_sums(length), 1):
        yield Situation(f"through its fields ({k})", partial(placements.valid, shapes, fields))


def _from_ones(scene: Scene) -> TapeCase:
    """The gradient of a bias then counts the rows, and shows where it stalls."""
    scene.distribution = (leaning,)
    y = scene.placed()
    return scene.swept(y, np.ones(scene.shapes[y]))


def _all_tied(scene: Scene) -> TapeCase:
    return scene.swept(
        scene.placed(scene.sources([np.ones(x, scene.dtype) for x in scene.placement.operands]))
    )
