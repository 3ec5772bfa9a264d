"""What each element of a case's outputs and gradients may be, under one promise about rounding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tapelaws.laws.enclosures import enclosure_in
from tapelaws.model.balls import SECOND_ORDER, Ball, Precision
from tapelaws.model.error_models import Arithmetic, ErrorModel
from tapelaws.model.tensors import ALL_DTYPES, Array
from tapelaws.testing.cases import Case
from tapelaws.testing.recorder import mask_value

ROUNDINGS = ("once", "matmul", "as_written")
"""From the tightest. A kernel that keeps one keeps those after it."""
SIGMAS = 8


@dataclass(frozen=True)
class Interval:
    """Of one output or gradient. Where nothing is known, its ends are NaN."""

    name: str
    dtype: str
    ball: Ball

    @property
    def expected(self) -> Array:
        return np.where(self.ball.is_bounded | np.isinf(self.ball.mid), self.ball.mid, np.nan)

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """Rounding keeps the order of numbers, so the last one takes each end of the ball to an end here."""
        reach = self.ball.rad * SECOND_ORDER
        low, high = self.expected - reach, self.expected + reach
        if self.dtype not in ALL_DTYPES:
            return np.ceil(low), np.floor(high)
        with np.errstate(over="ignore"):
            low, high = (np.asarray(end).astype(self.dtype).astype(np.float64) for end in (low, high))
        return low, np.where(self.expected == -np.inf, mask_value(self.dtype) / 2, high)

    def ends_for(self, dtype: str) -> tuple[Array, Array]:
        """In a wider dtype, the last rounding may or may not have been made."""
        if dtype == self.dtype:
            return self.ends
        unrounded = replace(self, dtype=dtype).ends
        return np.minimum(self.ends[0], unrounded[0]), np.maximum(self.ends[1], unrounded[1])

    def tells(self) -> bool | None:
        """Whether half the elements that are not zero are known to within half their size.

        None if all are zero, but for our own rounding: zeros are then the right answer.
        """
        (low, high), mid = self.ends, self.expected
        least = np.maximum(self.ball.rad * 2.0**-24, _least_of(self.dtype) / 2)
        counts = ~(abs(mid) <= least)
        with np.errstate(invalid="ignore"):
            is_tight = np.isinf(mid) | (np.maximum(high - mid, mid - low) <= abs(mid) / 2)
        return bool(2 * (is_tight & counts).sum() >= counts.sum()) if counts.any() else None


def _least_of(dtype: str) -> float:
    return 2.0**-24 if dtype == "float16" else 0


def error_models(case: Case, rounding: str, arithmetic: Arithmetic) -> Iterator[ErrorModel]:
    """The worst case, and then the statistical one where that says more."""
    half = case.reading.half_dtype if rounding != "once" else None
    of_losses = [abs(g.values()).max(initial=1) for g in case.cotangents if g and len(g.shape) < 2]
    worst = ErrorModel(
        arithmetic,
        stores_each_step=rounding == "as_written",
        products=half,
        is_fused=True,
        loss_scale=float(max(of_losses, default=1)),
    )
    yield worst
    if half and case.is_random:
        yield replace(worst, sigmas=SIGMAS)


def intervals(case: Case, model: ErrorModel) -> Sequence[Interval]:
    """Of the outputs, and then of the gradients."""
    tape, outputs = case.tape, case.reading.outputs
    found = enclosure_in(tape, Precision.rounding(tape.dtype, rescaled=True, model=model))
    labels = [f"output {k}" for k in range(len(outputs))] if len(outputs) > 1 else ["the output"]
    tensors = [(name, y.dtype, found.values[y.node]) for name, y in zip(labels, outputs, strict=True)]
    pairs = zip(case.names, case.reading.leaves, strict=True)
    tensors += [(f"the gradient of {name}", tape.dtypes[k], found.grads[k]) for name, k in pairs]
    return [Interval(*tensor) for tensor in tensors]
