"""The float64 functions that step sizes and schedules need, without a platform's maths library."""

import math
from functools import lru_cache

import numpy as np

from tapelaws.reference.elementary import exp, horner, log

COS_SERIES = [(-1) ** k / math.factorial(2 * k) for k in range(10)]
SIN_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(10)]


@lru_cache(maxsize=4096)
def real_power(base: float, exponent: float) -> float:
    return float(exp(exponent * log(np.array(base))))


def cos_pi(x: float) -> float:
    """cos(pi x), for x from 0 to 1. It is exactly 1, 0 and -1 at 0, 1/2 and 1."""
    if x > 0.5:
        return -cos_pi(1 - x)
    if x > 0.25:
        angle = math.pi * (0.5 - x)
        return angle * float(horner(SIN_SERIES, np.array(angle * angle)))
    angle = math.pi * x
    return float(horner(COS_SERIES, np.array(angle * angle)))
