"""erf. In float64 these steps are the definition."""

from math import factorial

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.reference.elementary import exp, horner
from tapelaws.reference.pairs import pair_of, plus, times

SERIES_ENDS, ERF_IS_ONE = 1.25, 6
TWO_OVER_ROOT_PI = pair_of(float.fromhex("0x1.20dd750429b6dp+0"), float.fromhex("0x1.1ae3a914fed80p-56"))
SERIES = [(-1) ** k / (factorial(k) * (2 * k + 1)) for k in range(3, 23)]
FIRST_TERMS = [
    pair_of(1.0),
    pair_of(-1 / 3, float.fromhex("-0x1.5555555555555p-56")),
    pair_of(1 / 10, float.fromhex("-0x1.999999999999ap-58")),
]
# A Chebyshev fit of exp(x^2) (1 - erf(x)) from 1 to 6, as a polynomial in (x - 1) / (x + 3).
_FIT = """
    0x1.b5d8780f956b2p-2 -0x1.17c4e3f17c04fp+0 0x1.60896c86e9898p+0 -0x1.39364124ca17dp+0
    0x1.72a5350be7d9cp-1 -0x1.caa4a24e9c2e3p-3 -0x1.6e8924ace6c85p-6 0x1.5d50c7937046bp-5
    -0x1.1d0fa564fb231p-9 -0x1.13b476c28145ep-7 0x1.44b32f886676ep-12 0x1.13db593cc069ap-9
    -0x1.4913df0ea0395p-13 0x1.d4dd522737a70p-14 -0x1.b2fe5e4d46fc8p-11 0x1.3811fb435bf37p-11
    -0x1.1865a5283cda0p-13"""
SCALED_TAIL = [float.fromhex(coefficient) for coefficient in _FIT.split()]
# Pairs lose bits among the subnormals.
HEADROOM = 2.0**200


def erf(x: Array) -> Array:
    """Near zero it is the Taylor series, whose first terms are kept as pairs."""
    size = np.minimum(abs(x.astype(np.float64)), ERF_IS_ONE)
    z = times(pair_of(size), pair_of(size))
    series = pair_of(horner(SERIES, z.high))
    for coefficient in reversed(FIRST_TERMS):
        series = plus(coefficient, times(z, series))
    near = times(times(TWO_OVER_ROOT_PI, series), pair_of(size * HEADROOM)).high / HEADROOM
    far = 1 - exp(np.asarray(-z.high)) * horner(SCALED_TAIL, np.asarray((size - 1) / (size + 3)))
    return np.asarray(np.copysign(np.where(size < SERIES_ENDS, near, far), x), x.dtype)
