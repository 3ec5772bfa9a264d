"""The situations that every op is put through, on every seed.

They follow from the op's record and the backend's scope. A seed chooses only the numbers, and among shapes
and fields that serve a situation equally well.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple

from tapelaws.model.tensors import Dtype
from tapelaws.strategies.covering import (
    elements,
    extents,
    field_pairs,
    layouts,
    long_axes,
    long_sums,
    sharing,
)
from tapelaws.strategies.covering.placements import Placements
from tapelaws.strategies.covering.scenes import Situation


class Topic(NamedTuple):
    situations: Callable[[Placements], Iterator[Situation]]
    dtypes: Literal["narrowest", "each", "widest"] = "narrowest"
    """Kernels are tuned for the narrowest. Where its bounds are too wide to tell, the widest follows."""


TOPICS: Mapping[str, Topic] = {
    "fields": Topic(field_pairs.situations, "each"),
    "broadcasts": Topic(extents.broadcasts),
    "extents": Topic(extents.short_axes),
    "layers": Topic(extents.layers),
    "constants": Topic(sharing.constants),
    "equal operands": Topic(sharing.equal_operands),
    "sharing": Topic(sharing.with_neighbours),
    "layouts": Topic(layouts.situations),
    "masks": Topic(elements.masks),
    "special values": Topic(elements.special_values),
    "block edges": Topic(long_axes.block_edges, "each"),
    "long axes": Topic(long_axes.long_axes),
    "over 2^24": Topic(long_axes.huge_tensors),
}
LONG_SUMS = "16-bit sums"


def topics_in(dtype: Dtype) -> Mapping[str, Topic]:
    """For a dtype of 16 bits."""
    return {**TOPICS, LONG_SUMS: Topic(partial(long_sums.situations, dtype=dtype))}


TOPICS_OF_DERIVATIVES: Mapping[str, Topic] = {
    "fields": Topic(field_pairs.situations, "widest"),
    "broadcasts": Topic(partial(extents.broadcasts, are_empty_too=False), "widest"),
    "special values": Topic(elements.special_values_of_derivatives),
}
