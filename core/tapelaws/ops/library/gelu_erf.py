import math

import mpmath

from tapelaws.ops.kit import ULPS, Ball, Bounded, Tensor, elementwise, op
from tapelaws.ops.library.erf import erf_of_balls


@op(samples=elementwise(), meaning=lambda x: x * mpmath.ncdf(x))
def gelu_erf(x: Tensor) -> Tensor:
    """(0.5 * x) * (1 + erf(x * √½))."""
    return (0.5 * x) * (1 + (x * math.sqrt(0.5)).erf())


@gelu_erf.bound
def _(x: Ball) -> Bounded:
    """Beside the 1, erf may be Abramowitz and Stegun's 7.1.26, whose error is in ulps of 1."""
    root_half = x.precision.constant(math.sqrt(0.5)).rounded(2 * ULPS["div"])
    erf, vjp = erf_of_balls(x * root_half)
    twice_cdf = erf.widened(2 * ULPS["erf"] * x.precision.unit) + 1

    def sent(g: Ball) -> list[Ball]:
        [through_erf] = vjp(g * x * root_half)
        return [((g * twice_cdf + through_erf) * 0.5).if_regroupable(g, x, x)]

    return x * twice_cdf * 0.5, sent
