"""Situations that are about shapes: broadcasts, and short and long axes."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from math import prod

import numpy as np

from tapelaws.model.cases import TapeCase
from tapelaws.model.shapes import with_extent
from tapelaws.model.tensors import Shape
from tapelaws.ops.record import Op
from tapelaws.strategies import numbers
from tapelaws.strategies.covering.placements import Placement, Placements, best
from tapelaws.strategies.covering.scenes import Scene, Situation, Size, alone

LONG = 2**16 + 1
"""Past what 16 bits count, and what one axis of a GPU's grid may have."""
HUGE = 2**24
"""Past this, float32 does not count."""
BREADTH = 16
MOST_GROWTH = 2
"""No other tensor of a long case has more than so many times the elements of the main operand."""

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


def broadcasts(placements: Placements) -> Iterator[Situation]:
    op = placements.op
    if op.samples.own_axes is None or op.arity < 2:
        return
    own = op.samples.spanning(2, 3, 4) if op.samples.spanning else [()] * op.arity
    for position in range(op.arity):
        for name, (its, others) in _BROADCASTS.items():
            operands = [(its if k == position else others) + last for k, last in enumerate(own)]
            yield Situation(f"{op.operand_name(position)} {name}", partial(placements.on, operands))


def short_axes(placements: Placements) -> Iterator[Situation]:
    rank = max(placements.ranks)

    def variety(placement: Placement) -> int:
        return len({n for shape in placement.operands for n in shape})

    def different() -> list[Placement]:
        candidates = placements.around((2, 6, 5, 3, 7)[:rank], (4, 8, 9))
        return best(candidates, lambda one: (variety(one), placements.fullness(one)))

    def equal() -> list[Placement]:
        candidates = (one for n in (2, 4) for one in placements.around((n,) * rank, [n]))
        return best(candidates, lambda one: (-variety(one), placements.fullness(one)))

    def with_ones(main: Shape, extent: int) -> list[Placement]:
        return best(placements.around(main, [extent]), lambda one: placements.fullness(one)[0])

    def with_nothing(main: Shape, extent: int) -> list[Placement]:
        return best(placements.around(main, [extent]), lambda one: one.result[-rank:].count(0))

    yield Situation("all different", different)
    yield Situation("all equal", equal)
    yield Situation("all 1", partial(with_ones, (1,) * rank, 1))
    for axis in range(rank):
        yield Situation(f"axis {axis} is 1", partial(with_ones, with_extent((4,) * rank, axis, 1), 3))
        if list(placements.around(empty := with_extent((2,) * rank, axis, 0))):
            yield Situation(f"axis {axis} is empty", partial(with_nothing, empty, 2))
    if _has_an_open_extent(placements):
        yield Situation("its own axis is 1", partial(with_ones, (4,) * rank, 1))
        yield Situation("its own axis is empty", partial(with_nothing, (1,) * rank, 0))


def _has_an_open_extent(placements: Placements) -> bool:
    """One that the main operand does not settle, like the number of keys or of indices."""
    tried = placements.around((2,) * max(placements.ranks), [BREADTH])
    return any(n >= BREADTH for one in tried for shape in one.shapes for n in shape)


def long_axes(placements: Placements) -> Iterator[Situation]:
    op = placements.op
    rank = max(placements.ranks) if len(op.samples.ranks) <= 2 else 2 + bool(op.samples.own_axes)
    breadth = int(BREADTH ** (1 / (rank - 1)))  # Together the other axes have 16 elements.
    for axis in range(rank - (op.samples.own_axes or 0)):
        main = with_extent((breadth,) * rank, axis, LONG)
        yield _large(op, f"axis {axis} past 65,536", partial(_fullest, placements, main, breadth, rank - 1))
        if axis == 0 and {"axis", "axes"} & op.fields.keys():
            yield _large(op, "along axis 0 past 65,536", partial(_fullest, placements, main, breadth, 0))
    if op.samples.spanning:
        for axis, name in enumerate(("rows", "terms", "columns")):
            operands = op.samples.spanning(*with_extent((BREADTH,) * 3, axis, LONG))
            yield _large(op, f"{name} past 65,536", partial(_plainly, op, operands))
    elif _has_an_open_extent(placements):
        main = (BREADTH,) * rank if rank == 2 else (breadth,) * rank
        yield _large(op, "its own axis past 65,536", partial(_fullest, placements, main, LONG, rank - 1))


def huge_tensors(placements: Placements) -> Iterator[Situation]:
    ranks = placements.op.samples.ranks
    rank = max(min(ranks), 2)
    rest = (1,) * (rank - 2)
    for name, main in (("many rows", (HUGE // BREADTH + 1, BREADTH)), ("one row", (1, HUGE + 1))):
        fullest = partial(_fullest, placements, rest + main, 1, rank - 1)
        yield _large(placements.op, f"{name} of over 2^24 elements", fullest, "huge")


def _plainly(op: Op, operands: list[Shape]) -> list[Placement]:
    return [Placement(operands, {}, op.shape(*operands))]


def _fullest(placements: Placements, main: Shape, extent: int, along: int) -> list[Placement]:
    """If the op has an axis to choose, that is `along`."""
    most = MOST_GROWTH * max(prod(main), extent * BREADTH)

    def is_along(placement: Placement) -> bool:
        axes = placement.fields.get("axes", placement.fields.get("axis", along))
        return set(np.mod(axes, len(main)).ravel()) == {along}

    def score(placement: Placement) -> tuple[object, ...]:
        is_long = max(n for shape in placement.shapes for n in shape) >= extent
        return is_long, is_along(placement), placements.fullness(placement)

    fitting = (one for one in placements.around(main, [extent]) if max(map(prod, one.shapes)) <= most)
    if "indices" in placements.op.fields:  # Each such list takes long to make.
        return list(islice((one for one in fitting if all(score(one)[:2])), 1))
    return best(fitting, score)


def _large(op: Op, name: str, placements: partial[list[Placement]], size: Size = "large") -> Situation:
    """A bound on a float32 sum of so many terms tells little. So the numbers are integers where nothing then
    rounds, and otherwise an op that sums gets the widest dtype."""
    is_exact = op.exact and "ties" not in op.samples.hazards

    def tape(scene: Scene) -> TapeCase:
        scene.dtype = (min if is_exact or op.samples.group == "elements" else max)(scene.scope.dtypes)
        return alone(scene)

    return Situation(name, placements, tape, size=size, numbers=numbers.EXACT if is_exact else numbers.APART)
