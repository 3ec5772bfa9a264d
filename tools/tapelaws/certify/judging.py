"""What the judges of all levels share: readings of a result, and two ways to compare them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tapelaws.checking.graded import Verdict
from tapelaws.checking.judging import SLIGHT
from tapelaws.laws.expect import Mismatch, Place, Violation
from tapelaws.model.balls import SECOND_ORDER, Ball
from tapelaws.model.tensors import Array, Slot, differing_elements

# A bound tells something if it is within this share of the tensor's largest element.
TELLING = 2.0**-6
# In bfloat16 that would be four roundings. TF32 has the bits of float16.
TELLING_IN = {"bfloat16": 2.0**-2, "float16": 2.0**-4, "tf32": 2.0**-4}
# With those shares, some element's ball must be within this share of itself, so that a wrong factor shows.
TELLS_A_FACTOR = 2.0**-2
# A tensor that is all zero has no scale of its own. This is a small share of the inputs', which is about 1.
SCALE_OF_ZEROS = 2.0**-6
SCALE_OF_ZEROS_IN_FEWER_BITS = 2.0**-2
UNBOUNDED = "a result that may not be finite, or that lies at a kink, has no bound"


@dataclass(frozen=True)
class Reading:
    """One tensor of a result: a `value`, a `gradient`, a `tangent`, an `hvp` or a `parameter`."""

    what: str
    index: int
    tensor: Array
    call: int | None = None

    @property
    def place(self) -> Place:
        return Place(self.what, self.index, self.call)


def fitted(
    place: Place, tensor: Slot, shape: Sequence[int], dtype: str, faults: list[Violation]
) -> list[Reading]:
    """The reading, if there is one to judge. What is wrong with its form is added to `faults`.

    An absent gradient is read as zeros: which of the two a backend gives is a convention.
    """
    assert place.index is not None
    if tensor is None and place.what in ("gradient", "hvp"):
        tensor = np.zeros(shape, dtype)
    if tensor is None:
        faults.append(Violation(f"{place} is missing"))
        return []
    if (tensor := np.asarray(tensor)).shape != tuple(shape):
        faults.append(Violation(f"{place} has shape {list(tensor.shape)}, not {list(shape)}"))
        return []
    if tensor.dtype != dtype:
        faults.append(Violation(f"{place} is {tensor.dtype}, not {dtype}"))
        if tensor.dtype.kind not in "biuf" and tensor.dtype.name != "bfloat16":
            return []
    return [Reading(place.what, place.index, tensor.astype(dtype, copy=False), place.call)]


def telling_share(precisions: Iterable[str]) -> float:
    """For a case that has these dtypes, or this arithmetic."""
    return max(TELLING_IN.get(name, TELLING) for name in precisions)


def within(
    pairs: Iterable[tuple[Reading, Ball]],
    faults: list[Violation],
    owes_infinities: bool = False,
    share: float = TELLING,
) -> Verdict:
    """Elements outside their balls are added to `faults`. The verdict is conclusive if each tensor's is."""
    verdicts = [_within(reading, ball, faults, owes_infinities, share) for reading, ball in pairs]
    conclusive = all(one.conclusive for one in verdicts)
    ulps = max((one.ulps or 0.0 for one in verdicts), default=0.0)
    error_ratio = max((one.error_ratio for one in verdicts), default=0.0)
    doubt = max((one.doubt for one in verdicts), default="")
    return Verdict(conclusive, ulps if conclusive else None, error_ratio, doubt)


def _within(
    reading: Reading, ball: Ball, faults: list[Violation], owes_infinities: bool, share: float
) -> Verdict:
    """Conclusive if the bounds of half the elements tell something."""
    got, known = reading.tensor, ball.is_bounded
    wide = got.astype(np.float64)
    error, bound = np.asarray(abs(wide - ball.mid)), np.asarray(ball.rad * SECOND_ORDER)
    is_infinite = np.isinf(ball.mid) & owes_infinities
    if (outside := (known & ~(error <= bound)) | (is_infinite & (wide != ball.mid))).any():
        # An element for each manner of failing, so that one which is waived does not hide another.
        is_finite, is_slight = np.isfinite(got), known & (error <= SLIGHT * abs(ball.mid))
        for manner in (is_finite & ~is_slight, ~is_finite, is_slight):
            for element in np.flatnonzero(outside & manner)[:1].tolist():
                faults.append(
                    Mismatch(reading.place, ball.mid, got, element=element, bound=float(bound.flat[element]))
                )
        return Verdict(conclusive=False)
    if 2 * (known | is_infinite).sum() < known.size:
        return Verdict(conclusive=False, doubt=UNBOUNDED)
    shares = np.divide(error, bound, out=np.zeros(got.shape), where=known & (bound > 0))
    largest = _scale_of(ball)
    of_zeros = SCALE_OF_ZEROS if share == TELLING else SCALE_OF_ZEROS_IN_FEWER_BITS
    telling = known & (ball.rad <= share * (largest or of_zeros))
    ulps = (
        float(error.max(initial=0, where=telling) / np.spacing(got.dtype.type(largest))) if largest else 0.0
    )
    is_told = bool(2 * (telling | is_infinite).sum() >= telling.size)
    if share > TELLING and largest:
        is_told &= bool((known & (bound < TELLS_A_FACTOR * abs(ball.mid))).any())
    return Verdict(is_told, ulps, float(shares.max(initial=0)))


def _scale_of(ball: Ball) -> float:
    """The largest element. It is 0 if that is only our own rounding, as in the gradient of a shift of all
    logits."""
    p, known = ball.precision, ball.is_bounded
    largest, widest = (float(x.max(initial=0, where=known)) for x in (abs(ball.mid), ball.rad))
    unit = p.storage.unit if p.storage and p.unit else p.unit
    is_noise = largest * unit <= widest * 2.0**-52 and widest * unit > p.floor
    return 0.0 if is_noise else largest


def alike(
    got: Iterable[Reading], expected: Iterable[Reading], beside: str, signed_zeros: bool = True
) -> Verdict:
    for mine, other in zip(got, expected, strict=True):
        # Adding zero turns -0.0 into +0.0.
        a, b = (mine.tensor, other.tensor) if signed_zeros else (mine.tensor + 0, other.tensor + 0)
        if a.tobytes() != b.tobytes() and len(elements := differing_elements(a, b)):
            raise Mismatch(mine.place, other.tensor, mine.tensor, beside, int(elements[0]))
    return Verdict()
