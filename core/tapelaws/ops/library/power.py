import mpmath
import numpy as np

from tapelaws.ops.kit import ULPS, Array, Ball, Bounded, Shape, Tensor, elementwise, primitive, shapes

_SAMPLES = elementwise(2).but(
    domain=lambda position, x: x if position else np.abs(x), hazards=["magnitudes", "zeros"]
)


@primitive(samples=_SAMPLES, meaning=mpmath.power)
def power(base: Shape, exponent: Shape) -> Shape:
    """C's `pow`, within 1 ulp. A negative base needs a whole exponent, and 0^0 is 1."""
    return shapes.broadcast(base, exponent)


@power.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """S(g * (b * power(a, b - 1))) to the base a, which counts as 1 where b = 0 and 1 / a is not finite; then
    S(g * (y * log(a))) to the exponent b, and there a counts as 1 where a = 0 and b ≥ 0."""
    has_reciprocal = (1 / a - 1 / a).equal(0)
    base = b.equal(0).where(has_reciprocal.where(a, 1), a)
    return g * (b * base.power(b - 1)), g * (y * a.equal(0).where((b >= 0).where(1, a), a).log())


@power.bound
def _(a: Ball, b: Ball) -> Bounded:
    y, is_zero = _powers(a, b, b), a.size == 0
    logarithm = a.log().where(~is_zero, a.zeros().only_where(np.asarray(b.low > 0)))

    def vjp(g: Ball) -> list[Ball]:
        lower = _powers(a, b - 1, b)
        to_base = g.masked().where(b.size == 0, (g * (b * lower)).if_regroupable(g, b, lower))
        return [to_base, (g * (y * logarithm)).if_regroupable(g, y, logarithm)]

    return y, vjp


def _powers(a: Ball, b: Ball, exponent: Ball) -> Ball:
    """It may be exp(b ln |a|). The op's own `exponent` says where a base of zero or below has a power."""
    p = a.precision

    def at(base: Array, times: Array) -> Array:
        return np.asarray(np.power(np.abs(base), times))

    mid = np.power(a.mid, b.mid)
    corners = [abs(at(x, y) - abs(mid)) for x in (a.low, a.high) for y in (b.low, b.high)]
    result = p.ball(mid, np.maximum.reduce(corners)).rounded(2 * ULPS["pow"])
    logarithm = np.where(a.mid == 0, 0, abs(b.mid * np.log(abs(a.mid))))
    of_logarithm = (2 * ULPS["log"] + 3) * logarithm * p.unit + b.size * p.model.arithmetic.absolute_log
    result = result.widened(of_logarithm * result.size).stored()
    is_whole = (exponent.rad == 0) & (exponent.mid == np.rint(exponent.mid)) & (exponent.size * p.unit < 1)
    at_zero = (a.size == 0) & ((b.low > 0) | is_whole)
    result = p.given(mid).where(at_zero, result)
    return result.only_where(
        np.asarray(((a.low > 0) | ((a.high < 0) & is_whole) | at_zero) & a.is_bounded & b.is_bounded)
    )
