"""Plainer numbers in place of a tensor's."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tapelaws.laws.twins import spliced
from tapelaws.model.tensors import Array, Slot, same_bits

MAX_CELLS_ONE_BY_ONE = 64


def plainer_wholes(tensor: Array) -> Iterator[Array]:
    """Plainest first, and none that is not plainer than `tensor` already is."""
    with np.errstate(all="ignore"):
        options = [np.ones_like(tensor), *(np.asarray(np.round(tensor, digits)) for digits in (0, 1))]
    for option in options:
        if same_bits(option, tensor):
            return
        if np.isfinite(option).all():
            yield option


def plainer_cells(tensor: Array) -> Iterator[Array]:
    if not 1 < tensor.size <= MAX_CELLS_ONE_BY_ONE:
        return
    for cell in range(tensor.size):
        for number in plainer_wholes(np.asarray(tensor.flat[cell])):
            changed = tensor.copy()
            changed.flat[cell] = number
            yield changed


def plainer_slots(
    slots: Sequence[Slot], plainer: Callable[[Array], Iterator[Array]]
) -> Iterator[tuple[Slot, ...]]:
    """With one of the full slots plainer."""
    for k, slot in enumerate(slots):
        if slot is not None:
            yield from (spliced(slots, k, value) for value in plainer(slot))
