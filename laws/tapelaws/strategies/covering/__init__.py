"""The situations that every op is put through, on every seed.

They follow from the op's record and the backend's scope. A seed chooses only the numbers, and among shapes
and fields that serve a situation equally well.
"""

from collections.abc import Callable, Iterator, Mapping

from tapelaws.ops.record import Op
from tapelaws.strategies.covering import elements, extents, field_pairs, layouts, sharing
from tapelaws.strategies.covering.placements import Placements
from tapelaws.strategies.covering.scenes import Situation
from tapelaws.strategies.scope import Scope

TOPICS: Mapping[str, Callable[[Placements], Iterator[Situation]]] = {
    "fields": field_pairs.situations,
    "broadcasts": extents.broadcasts,
    "extents": extents.short_axes,
    "constants": sharing.constants,
    "equal operands": sharing.equal_operands,
    "sharing": sharing.with_neighbours,
    "layouts": layouts.situations,
    "masks": elements.masks,
    "special values": elements.special_values,
    "long axes": extents.long_axes,
    "over 2^24": extents.huge_tensors,
}


def situations(op: Op, scope: Scope) -> Iterator[tuple[str, Situation]]:
    """Each with its topic."""
    placements = Placements(op, scope)
    return ((topic, one) for topic, design in TOPICS.items() for one in design(placements))
