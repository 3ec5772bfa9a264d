"""What the judges of all levels share: verdicts, readings of a result, and two ways to compare them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tapelaws.certify.bounds.balls import Ball
from tapelaws.laws.expect import Violation, expect
from tapelaws.model.tensors import Array, Slot, differing_cells

LEVELS = ("correct", "repeatable", "ordered", "bitwise")
# The bounds are first-order in the unit roundoff, and are themselves rounded.
SECOND_ORDER = 1 + 2.0**-6
# A bound tells something if it is within this share of the tensor's largest cell.
TELLING = 2.0**-6
# A tensor that is all zero has no scale of its own. This is a small share of the inputs', which is about 1.
SCALE_OF_ZEROS = 2.0**-6


@dataclass(frozen=True)
class Verdict:
    """A case that did not fail."""

    conclusive: bool = True
    ulps: float | None = None
    """The largest error, in ulps of the largest cell of its tensor."""
    strain: float = 0
    """The largest share of its bound that an error has used."""


@dataclass(frozen=True)
class Reading:
    """One tensor of a result."""

    what: str
    """`value`, `gradient` or `parameter`."""
    index: int
    tensor: Slot
    call: int | None = None

    def __str__(self) -> str:
        if self.call is None:
            return f"the {self.what} of node {self.index}"
        return f"parameter {self.index} after call {self.call}"


@dataclass
class Deviation(Violation):
    """A cell is not what it should be."""

    reading: Reading
    cell: int
    expected: float
    bound: float | None
    """None where the very bits are owed."""
    beside: str = ""
    """What gave the expected bits."""

    @property
    def got(self) -> Array:
        assert self.reading.tensor is not None
        return np.asarray(self.reading.tensor.flat[self.cell])

    def __str__(self) -> str:
        return f"{self.reading}, cell {self.cell}: expected {self.expected!r}, got {self.got}"


def fitted(reading: Reading, shape: Sequence[int], dtype: str) -> Reading:
    """An absent gradient is read as zeros: which of the two a backend gives is a convention."""
    tensor = reading.tensor
    if tensor is None and reading.what == "gradient":
        return Reading(reading.what, reading.index, np.zeros(shape, dtype))
    expect(tensor is not None, f"{reading} is missing")
    tensor = np.asarray(tensor)
    expect(tensor.shape == tuple(shape), f"{reading} has shape {list(tensor.shape)}, not {list(shape)}")
    expect(tensor.dtype == dtype, f"{reading} is {tensor.dtype}, not {dtype}")
    return Reading(reading.what, reading.index, tensor, reading.call)


def within(pairs: Iterable[tuple[Reading, Ball]]) -> Verdict:
    """Raises for the first cell outside its ball. The verdict is conclusive if each tensor's is."""
    verdicts = [_within(reading, ball) for reading, ball in pairs]
    conclusive = all(one.conclusive for one in verdicts)
    ulps = max((one.ulps or 0.0 for one in verdicts), default=0.0)
    strain = max((one.strain for one in verdicts), default=0.0)
    return Verdict(conclusive, ulps if conclusive else None, strain)


def _within(reading: Reading, ball: Ball) -> Verdict:
    """Conclusive if the bounds of half the cells tell something."""
    got, known = reading.tensor, ball.is_bounded
    assert got is not None
    error, bound = np.asarray(abs(got.astype(np.float64) - ball.mid)), np.asarray(ball.rad * SECOND_ORDER)
    if outside := np.flatnonzero(known & ~(error <= bound)).tolist():
        cell = outside[0]
        raise Deviation(reading, cell, float(ball.mid.flat[cell]), float(bound.flat[cell]))
    shares = np.divide(error, bound, out=np.zeros(got.shape), where=known & (bound > 0))
    largest = abs(ball.mid[known]).max(initial=0)
    telling = known & (ball.rad <= TELLING * (largest or SCALE_OF_ZEROS))
    ulps = float(error[telling].max(initial=0) / np.spacing(got.dtype.type(largest))) if largest else 0.0
    return Verdict(bool(2 * telling.sum() >= telling.size), ulps, float(shares.max(initial=0)))


def alike(
    got: Iterable[Reading], expected: Iterable[Reading], beside: str, signed_zeros: bool = True
) -> Verdict:
    for mine, other in zip(got, expected, strict=True):
        assert mine.tensor is not None
        assert other.tensor is not None
        # Adding zero turns -0.0 into +0.0.
        a, b = (mine.tensor, other.tensor) if signed_zeros else (mine.tensor + 0, other.tensor + 0)
        if len(cells := differing_cells(a, b)):
            raise Deviation(mine, int(cells[0]), float(other.tensor.flat[cells[0]]), None, beside)
    return Verdict()
