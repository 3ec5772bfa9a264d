"""Guesses what went wrong, by finding a simple fault that gives the backend's very bits."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tapelaws.checking.notation import Notation
from tapelaws.drivers.tapes import play
from tapelaws.laws.expect import Mismatch, Place
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import HALF_DTYPES, Array, Slot, differing_elements, finfo, same_bits
from tapelaws.reference.tape import Entry, ReferenceTape

MAX_NODES = 64
FEW_ULPS = 16
ORDINALS = ("first", "second", "third")
TAMPERINGS: dict[str, Callable[[Array], list[Array]]] = {
    "is missing": lambda part: [],
    "is counted twice": lambda part: [part, part],
    "has the wrong sign": lambda part: [np.asarray(-part)],
}


def are_comparable(expected: object, got: object) -> bool:
    if not isinstance(expected, np.ndarray | np.generic) or not isinstance(got, np.ndarray | np.generic):
        return False
    return (expected.shape, expected.dtype) == (got.shape, got.dtype)


def guess_from_numbers(expected: Any, got: Any) -> str | None:
    if not are_comparable(expected, got):
        return None
    elements = differing_elements(np.asarray(expected), np.asarray(got))
    right, wrong = np.ravel(expected)[elements], np.ravel(got)[elements]
    with np.errstate(all="ignore"):
        if (right == wrong).all():
            return "only the sign of a zero is wrong"
        if (wrong == 0).all() and (np.abs(right) < finfo(wrong.dtype).smallest_normal).all():
            return "subnormals are flushed to zero"
        if (np.abs(right - wrong) <= FEW_ULPS * np.spacing(np.abs(right))).all():
            return "the right terms, rounded in another order or at other points"
    return None


def guess_from_a_stall(difference: Mismatch) -> str | None:
    """From some power of two on, to add 1 changes nothing."""
    true, got = (np.ravel(x)[difference.element or 0] for x in (difference.expected, difference.got))
    if got.dtype.name in HALF_DTYPES and abs(true) > abs(float(got)) == 2 / float(finfo(got.dtype).eps):
        return f"a sum is kept in {got.dtype.name}, and stalls at {abs(float(got)):,.0f}"
    return None


def diagnose(case: TapeCase, difference: Mismatch) -> str | None:
    expected, got = difference.expected, difference.got
    if guess := guess_from_numbers(expected, got):
        return guess
    if guess := guess_from_contributions(case, difference.place, expected, got):
        return guess
    if expected is None and got is not None and not got.any():
        return "zeros stand where there should be no gradient at all"
    return None


def guess_from_contributions(case: TapeCase, place: Place, expected: Slot, got: Slot) -> str | None:
    """`expected` has the reference's bits."""
    if place.what != "gradient" or place.index is None or len(case.nodes) > MAX_NODES:
        return None
    with np.errstate(all="ignore"):
        faulty = _faulty_gradients(case, place.index, expected)
        for guess, gradient in faulty:
            if same_bits(gradient, got) or (gradient is None and got is not None and not got.any()):
                return guess
    return None


def _contribution(index: int, count: int) -> str:
    if count == 1:
        return "the contribution"
    return f"the {ORDINALS[index]} contribution" if index < len(ORDINALS) else f"contribution {index + 1}"


def _faulty_gradients(case: TapeCase, node: int, expected: Slot) -> Iterator[tuple[str, Slot]]:
    honest = ReferenceTape(case.profile)
    if not same_bits(play(case, honest).grads[node], expected):
        return  # The difference is in a twin of this case.
    for consumer in reversed(range(len(case.nodes))):
        entry = honest.entries[consumer]
        sent = honest.contributions(entry, entry.value)
        for index in reversed([index for index, (target, _) in enumerate(sent) if target == node]):
            which = f"{_contribution(index, len(sent))} of `{Notation(case).expression(entry.node)}`"
            for fault, tamper in TAMPERINGS.items():
                gradient = play(case, _Tampered(case, consumer, index, tamper)).grads[node]
                yield f"{which} {fault}", gradient


class _Tampered(ReferenceTape):
    def __init__(
        self, case: TapeCase, consumer: int, index: int, tamper: Callable[[Array], list[Array]]
    ) -> None:
        super().__init__(case.profile)
        self.consumer, self.index, self.tamper = consumer, index, tamper

    def contributions(self, entry: Entry, gradient: Array) -> list[tuple[int, Array]]:
        sent = super().contributions(entry, gradient)
        if entry is self.entries[self.consumer]:
            target, part = sent[self.index]
            sent[self.index : self.index + 1] = [(target, changed) for changed in self.tamper(part)]
        return sent
