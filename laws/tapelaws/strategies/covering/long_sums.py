"""Situations for 16 bits, in which a sum stalls and a count overflows unless they are kept in float32."""

from collections.abc import Iterator
from functools import partial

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
    op = placements.op
    shares_ties = "ties" in op.samples.hazards and op.samples.group == "sums"
    tape = _all_tied if shares_ties else without_cancelling
    for rank in sorted({placements.low_and_high_rank[0], min(placements.ranks)}):
        tallies = {one.name: _tally(placements, one) for one in _candidates(placements, rank, TRIAL)}
        summing = {name: tally for name, tally in tallies.items() if tally.terms >= TRIAL / 4}
        for one in _candidates(placements, rank, TERMS[dtype]):
            if one.name in summing:
                if one.name == "along axis 0" and op.samples.group == "rows":
                    yield one._replace(name=f"a sum of {TERMS[dtype]:,} ones {one.name}", tape=_from_ones)
                yield one._replace(name=f"a sum of {TERMS[dtype]:,} {one.name}", tape=tape)
        counting = [name for name, tally in summing.items() if shares_ties or tally.count >= TRIAL - 2]
        for one in _candidates(placements, rank, LONG) if dtype == "float16" else ():
            if one.name in counting:
                yield one._replace(name=f"a count past 65,504 {one.name}", tape=tape, size="large")
        if summing:
            return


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


def _tally(placements: Placements, situation: Situation) -> Tally:
    tallies = (tally_of(placements.op, one.operands, one.fields) for one in situation.placements()[:1])
    return max(tallies, default=Tally(0, 0))


def _from_ones(scene: Scene) -> TapeCase:
    scene.distribution = (leaning,)
    y = scene.placed()
    return scene.swept(y, np.ones(scene.shapes[y]))


def _all_tied(scene: Scene) -> TapeCase:
    return scene.swept(
        scene.placed(scene.sources([np.ones(x, scene.dtype) for x in scene.placement.operands]))
    )
