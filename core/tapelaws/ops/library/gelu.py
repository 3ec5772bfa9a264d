import math

import mpmath

from tapelaws.ops.kit import Ball, Bounded, Tensor, elementwise, op
from tapelaws.ops.library.elementary import tanh_slope

A = float.fromhex("0x1.9884533d43651p+0")  # 2 sqrt(2 / pi)
B = A * 0.044715


def _odds(x: Tensor) -> Tensor:
    return (-(x * (A + B * (x * x)))).exp()


@op(
    samples=elementwise().but(hazards=["magnitudes"], cases=60),
    meaning=lambda x: x * (1 + mpmath.tanh((x + x**3 * 0.044715) * mpmath.sqrt(2 / mpmath.pi))) / 2,
    shape=lambda x: x,
    is_fused=True,
)
def gelu(x: Tensor) -> Tensor:
    """The tanh form, as x / (1 + e), in which nothing cancels. e = exp(-(x * (A + B * (x * x)))), with
    A = 2 √(2/π) and B = A * 0.044715 in float64."""
    return x / (1 + _odds(x))


@gelu.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """g * (s + t), with s = 1 / (1 + e) and w = (e * s) * s. t is (w * x) * (A + 3B * (x * x)) where w > 0,
    and otherwise +0.0, so an overflow far from zero makes no NaN."""
    overflows = _odds(x).equal(math.inf)
    x = overflows.where(0, x)  # The slope is +0.0 there. This keeps a NaN out of the second order too.
    e = _odds(x)
    s = 1 / (1 + e)
    w = (e * s) * s
    return g * overflows.where(0, s + (w > 0).where((w * x) * (A + (3 * B) * (x * x)), 0))


@gelu.bound
def _(x: Ball) -> Bounded:
    linear, cubic = (x.precision.constant(c).rounded(2) for c in (math.sqrt(2 / math.pi), 0.044715))
    t = (linear * (x + cubic * x.power(3))).tanh()
    inner_slope = linear * (cubic * 3 * x.power(2) + 1)
    slope = (t + 1) * 0.5 + x * tanh_slope(t) * inner_slope * 0.5
    # Through its steps, x is sent a term for each of its five uses.
    return x * (t + 1) * 0.5, lambda g: [(g * slope).if_regroupable(g, x, x, x).in_terms(5)]
