"""Plainer numbers in place of a tensor's."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tapelaws.laws.twins import spliced
from tapelaws.model.tensors import Array, Slot, same_bits

MAX_ELEMENTS_ONE_BY_ONE = 64
FAR_EXPONENT = 4


def plainer_wholes(tensor: Array) -> Iterator[Array]:
    """Plainest first, and none that is not plainer than `tensor` already is."""
    with np.errstate(all="ignore"):
        options = [np.ones_like(tensor), *(np.asarray(np.round(tensor, digits)) for digits in (0, 1))]
        if tensor.size <= MAX_ELEMENTS_ONE_BY_ONE and not _is_moderate(tensor):
            options[1:] = [_with_digits(tensor, digits) for digits in (1, 2)]
    for option in options:
        if same_bits(option, tensor):
            return
        if np.isfinite(option).all():
            yield option


def _is_moderate(tensor: Array) -> bool:
    return bool(((tensor == 0) | ((abs(tensor) >= 2**-8) & (abs(tensor) < 1000))).all())


def _with_digits(tensor: Array, digits: int) -> Array:
    elements = [float(f"{element:.{digits}g}") for element in tensor.ravel().tolist()]
    return np.array(elements, tensor.dtype).reshape(tensor.shape)


def plainer_parts(tensor: Array) -> Iterator[Array]:
    """With ones in half of the elements that are not yet ones, or in a quarter of them."""
    others = np.flatnonzero(tensor != 1)
    for part in (*np.array_split(others, 2), *np.array_split(others, 4)) if len(others) > 4 else ():
        changed = tensor.copy()
        changed.flat[part] = 1
        yield changed


def nearer_to_one(tensor: Array) -> Iterator[Array]:
    """With the elements that are far from 1 scaled towards it, by a power of two."""
    exponents = np.where(np.isfinite(tensor), np.frexp(tensor)[1], 0)
    for sign in (1, -1):
        is_far = sign * exponents > FAR_EXPONENT
        shift = int(abs(exponents[is_far]).min()) if is_far.any() else 0
        while shift := shift // 2:
            yield np.asarray(np.ldexp(tensor, -sign * shift * is_far))


def plainer_elements(tensor: Array) -> Iterator[Array]:
    if not 1 < tensor.size <= MAX_ELEMENTS_ONE_BY_ONE:
        return
    for element in range(tensor.size):
        for number in plainer_wholes(np.asarray(tensor.flat[element])):
            changed = tensor.copy()
            changed.flat[element] = number
            yield changed


def plainer_slots(
    slots: Sequence[Slot], plainer: Callable[[Array], Iterator[Array]]
) -> Iterator[tuple[Slot, ...]]:
    """With one of the full slots plainer."""
    for k, slot in enumerate(slots):
        if slot is not None:
            yield from (spliced(slots, k, value) for value in plainer(slot))


CHANGES = (nearer_to_one, plainer_wholes, plainer_parts, plainer_elements)
