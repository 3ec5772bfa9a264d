"""Situations that are about size. A library picks a kernel by it, and each has edges of its own."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from math import prod

from tapelaws.model.cases import TapeCase
from tapelaws.model.shapes import with_extent
from tapelaws.model.tensors import Shape
from tapelaws.ops.tallies import most_elements
from tapelaws.strategies.covering.placements import TRIES, Placement, Placements, best
from tapelaws.strategies.covering.scenes import Scene, Situation, Size, alone, without_cancelling
from tapelaws.strategies.numbers import APART, EXACT, rough

ROW_LENGTHS = sorted({24, 96, *(2**k for k in range(3, 12)), *(2**k + 1 for k in range(3, 14))})
OTHER_LENGTHS = (31, 64, 257, 1025)
LONG = 2**16 + 1
"""Past what 16 bits count, and what one axis of a GPU's grid may have."""
HUGE = 2**24
"""Past this, float32 does not count."""
BREADTH = 16
LONGEST_NARROW_SUM = {True: 2**14, False: 2**8}
"""That a float32 bound still judges, by whether the op has a bound of its own."""
LONGEST_SUM_OF_ANY_SIGNS = 16
MOST_GROWTH = 2
"""No tensor of a case has more than so many times the elements of its main operand."""
MOST_INNER_GROWTH = 9
"""The same for tensors inside the op, such as its windows. The bounds take 120 bytes for each element."""


def block_edges(placements: Placements) -> Iterator[Situation]:
    rank = placements.low_and_high_rank[0]
    for axis in range(rank):
        for length in ROW_LENGTHS if axis == rank - 1 else OTHER_LENGTHS:
            main = with_extent((3 if rank < 3 else 2,) * rank, axis, length)
            yield sized(placements, f"axis {axis} of {length}", main, axis)
    for length in OTHER_LENGTHS if placements.has_an_open_extent else ():
        yield sized(placements, f"its own axis of {length}", (2,) * rank, rank - 1, extent=length)


def long_axes(placements: Placements) -> Iterator[Situation]:
    op, large = placements.op, partial(sized, placements, size="large")
    rank = max(placements.ranks) if len(op.samples.ranks) <= 2 else 2 + bool(op.samples.own_axes)
    breadth = int(BREADTH ** (1 / max(rank - 1, 1)))  # Together the other axes have 16 elements.
    leading = [breadth] * (rank - 2)
    others = (*leading, BREADTH // prod(leading)) if rank > 1 else ()
    for axis in range(rank - (op.samples.own_axes or 0)):
        main = (*others[:axis], LONG, *others[axis:])
        yield large(f"axis {axis} past 65,536", main, rank - 1, breadth)
    if op.samples.spanning:
        for axis, name in enumerate(("rows", "terms", "columns")):
            operands = op.samples.spanning(*with_extent((BREADTH,) * 3, axis, LONG))
            yield large(f"{name} past 65,536", (LONG,), 0)._replace(
                placements=partial(placements.valid, operands, {})
            )
    elif placements.has_an_open_extent:
        yield large("its own axis past 65,536", (breadth,) * rank, rank - 1, LONG)
    if placements.has_an_axis:
        yield large("along axis 0 past 65,536", (LONG, breadth), 0, breadth)
        yield large("across axis 4 past 65,536", (1, 1, 2, 1, LONG), 2)


def huge_tensors(placements: Placements) -> Iterator[Situation]:
    rank = placements.low_and_high_rank[0]
    for name, main in (("many rows", (HUGE // BREADTH + 1, BREADTH)), ("one row", (1, HUGE + 1))):
        yield sized(placements, name, (1,) * (rank - 2) + main, rank - 1, extent=1, size="huge")


def sized(
    placements: Placements, name: str, main: Shape, along: int, extent: int = 2, size: Size = "small"
) -> Situation:
    """A bound on a long sum tells little, so the numbers are integers if nothing then rounds."""
    op = placements.op

    def score(one: Placement) -> tuple[object, ...]:
        has_the_extent = max(n for shape in one.shapes for n in shape) >= extent
        # A string chooses another kernel, so the seed must not choose among those.
        others = [x for name, x in one.fields.items() if x != op.defaults.get(name)]
        plainness = [-sum(isinstance(x, kind) for x in others) for kind in (str, float)]
        changes_nothing = op.samples.group == "movement" and one.result == main
        stays_long = size != "small" and any(n % max(main) == 0 for n in one.result if n)
        operands = placements.fullness(one)[0]
        return has_the_extent, operands, plainness, not changes_nothing, stays_long, one.is_full

    def fullest() -> list[Placement]:
        most = MOST_GROWTH * max(prod(main), extent * BREADTH)
        tries = TRIES * (8 if size == "large" and op.samples.group == "windows" else 1)  # Few stay long.
        tried = placements.along(along, main, [extent], tries)
        fitting = (one for one in tried if max(map(prod, one.shapes)) <= most)
        # A list of a million indices takes long to make.
        found = best(islice(fitting, 1 if "indices" in op.fields else None), score)
        return best(found, lambda one: -excess(one)) if size == "large" and len(found) > 1 else found

    def excess(one: Placement) -> int:
        return max(0, most_elements(op, one.operands, one.fields) - MOST_INNER_GROWTH * prod(main))

    numbers = APART if "ties" in op.samples.hazards else EXACT if op.exact else (rough,)
    rounds_in_sums = not op.exact and op.samples.group != "elements"
    is_loose = rounds_in_sums and max(*main, extent, 1) > LONGEST_NARROW_SUM[op.has_own_bound]

    def tape(scene: Scene) -> TapeCase:
        """Where each term rounds to 16 bits, the bound of a sum that cancels tells nothing."""
        is_long = max(*main, extent, 1) > LONGEST_SUM_OF_ANY_SIGNS
        return (
            without_cancelling(scene)
            if scene.scope.is_coarse(scene.dtype) and rounds_in_sums and is_long
            else alone(scene)
        )

    return Situation(name, fullest, tape, size=size, numbers=numbers, needs_the_widest=is_loose)
