"""What the judges of all levels share: a verdict, a reading of a result, and how it is held against a
ball."""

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
    """Raises for the first cell outside its ball. The verdict is conclusive if each tensor's bounds tell
    something."""
    conclusive, ulps, strain = True, 0.0, 0.0
    for reading, ball in pairs:
        got, known = reading.tensor, ball.is_bounded
        assert got is not None
        error, bound = abs(got.astype(np.float64) - ball.mid), ball.rad * SECOND_ORDER
        for cell in np.flatnonzero(known & ~(error <= bound))[:1]:
            raise Deviation(reading, int(cell), float(ball.mid.flat[cell]), float(np.ravel(bound)[cell]))
        shares = np.divide(error, bound, out=np.zeros(got.shape), where=known & (bound > 0))
        strain = max(strain, float(shares.max(initial=0)))
        largest = abs(ball.mid[known]).max(initial=0)
        # Where all is truly zero, there is no scale but that of the inputs, which is 1.
        telling = known & (
            ball.rad <= TELLING * (largest if largest > ball.rad[known].min(initial=0) else TELLING)
        )
        conclusive &= bool(2 * telling.sum() >= telling.size)
        if largest > ball.rad[known].min(initial=0):
            ulps = max(
                ulps, float(np.asarray(error)[telling].max(initial=0) / np.spacing(got.dtype.type(largest)))
            )
    return Verdict(conclusive, ulps if conclusive else None, strain)


def alike(
    got: Iterable[Reading], expected: Iterable[Reading], beside: str, signed_zeros: bool = True
) -> Verdict:
    for mine, other in zip(got, expected, strict=True):
        assert mine.tensor is not None
        assert other.tensor is not None
        a, b = (mine.tensor, other.tensor) if signed_zeros else (mine.tensor + 0, other.tensor + 0)
        for cell in differing_cells(a, b)[:1]:
            raise Deviation(mine, int(cell), float(other.tensor.flat[cell]), None, beside)
    return Verdict()
