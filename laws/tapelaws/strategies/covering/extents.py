"""Situations that are about shapes: broadcasts, short axes, and the layers of common models."""

from collections.abc import Iterator
from functools import partial

from tapelaws.model.shapes import with_extent
from tapelaws.model.tensors import Shape
from tapelaws.strategies.covering.placements import Placement, Placements, best
from tapelaws.strategies.covering.scenes import Situation

# The shape of one operand, and that of the others.
_BROADCASTS: dict[str, tuple[Shape, Shape]] = {
    "lacks every axis": ((), (2, 3)),
    "lacks a leading axis": ((3,), (2, 3)),
    "lacks two leading axes": ((2,), (2, 2, 2)),
    "has 1 on the first axis": ((1, 3), (2, 3)),
    "has 1 on the last axis": ((3, 1), (3, 3)),
    "has 1 on a middle axis": ((2, 1, 5), (2, 3, 5)),
    "has 1 on the outer axes": ((1, 3, 1), (2, 3, 5)),
    "has 1 on every axis": ((1, 1), (2, 3)),
    "lacks an axis of 1": ((3,), (1, 3)),
    "stretches and is stretched": ((2, 1), (1, 3)),
    "has 1 against an empty axis": ((1,), (0,)),
    "lacks an empty axis": ((3,), (0, 3)),
}


def broadcasts(placements: Placements, are_empty_too: bool = True) -> Iterator[Situation]:
    op = placements.op
    if op.samples.own_axes is None or op.arity < 2:
        return
    own = op.samples.spanning(2, 3, 4) if op.samples.spanning else [()] * op.arity
    for position in range(op.arity):
        for name, (its, others) in _BROADCASTS.items():
            operands = [(its if k == position else others) + last for k, last in enumerate(own)]
            if are_empty_too or 0 not in others:
                yield Situation(f"{op.operand_name(position)} {name}", partial(placements.on, operands))


def short_axes(placements: Placements) -> Iterator[Situation]:
    rank = max(placements.ranks)

    def variety(placement: Placement) -> int:
        return len({n for shape in placement.operands for n in shape})

    def different(rank: int) -> list[Placement]:
        candidates = placements.around((2, 6, 5, 3, 7)[:rank], (4, 8, 9))
        return best(candidates, lambda one: (variety(one), placements.fullness(one)))

    def equal() -> list[Placement]:
        candidates = (one for n in (3, 4) for one in placements.around((n,) * rank, [n]))
        return best(candidates, lambda one: (-variety(one), placements.fullness(one)))

    def with_ones(main: Shape, extent: int) -> list[Placement]:
        return best(placements.around(main, [extent]), lambda one: placements.fullness(one)[0])

    def with_nothing(main: Shape, extent: int) -> list[Placement]:
        return best(placements.around(main, [extent]), lambda one: one.result[-rank:].count(0))

    for other in (other for other in range(1, 6) if other in placements.op.samples.ranks):
        yield Situation(f"all different at rank {other}", partial(different, other))
    yield Situation("all equal", equal)
    yield Situation("all 1", partial(with_ones, (1,) * rank, 1))
    for other in placements.low_and_high_rank:
        for axis in range(other):
            main = with_extent((4,) * other, axis, 1)
            yield Situation(f"axis {axis} of {other} is 1", partial(with_ones, main, 3))
    for axis in range(rank):
        if any(placements.around(empty := with_extent((2,) * rank, axis, 0))):
            yield Situation(f"axis {axis} is empty", partial(with_nothing, empty, 2))
    if placements.has_an_open_extent:
        yield Situation("its own axis is 1", partial(with_ones, (4,) * rank, 1))
        yield Situation("its own axis is empty", partial(with_nothing, (1,) * rank, 0))


def layers(placements: Placements) -> Iterator[Situation]:
    for operands, fields in placements.op.samples.layers():
        name = ", ".join([*(str(list(x)) for x in operands), *(f"{key}={x}" for key, x in fields.items())])
        yield Situation(name, partial(placements.valid, operands, fields))
