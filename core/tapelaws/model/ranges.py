"""Each check gives a setting back as a plain number, or refuses it by its name."""

import math
from numbers import Real
from typing import Any

import numpy as np

from tapelaws.model.refusals import InvalidArgument, InvalidLearningRate

COUNT_LIMIT = 2**53
"""Below this, a float64 holds every whole number."""


def number(
    name: str, value: Any, *, least: float = 0, most: float = math.inf, below: float = math.inf
) -> float:
    result = _as_float(value)
    if least <= result <= most and result < below:
        return result
    ceiling = f"at most {most}" if most < math.inf else f"below {below}" if below < math.inf else "finite"
    floor = f"{least} or more and " * (least > -math.inf)
    raise InvalidArgument(f"{name} must be a number that is {floor}{ceiling}, not {value!r}")


def count(name: str, value: Any, *, least: int = 0) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or not least <= value < COUNT_LIMIT:
        raise InvalidArgument(f"{name} must be a whole number from {least} to 2^53 - 1, not {value!r}")
    return int(value)


def learning_rate(value: Any, origin: str = "") -> float:
    if not 0 <= (rate := _as_float(value)) < math.inf:
        raise InvalidLearningRate(
            f"a learning rate must be finite and not below 0, but {origin or 'it is'} {value!r}"
        )
    return rate


def _as_float(value: Any) -> float:
    """NaN for anything that is not one real number, so that every range check refuses it."""
    is_number = isinstance(value, Real) or (
        isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind in "fiu"
    )
    try:
        return float(value) if is_number and not isinstance(value, bool) else math.nan
    except OverflowError:
        return math.nan
