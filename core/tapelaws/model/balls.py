"""Ball arithmetic: every correct evaluation of an element lies within `rad` of `mid`, a float64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from math import ceil, prod, sqrt

import numpy as np

from tapelaws.model.error_models import DEFAULT_MODEL, ErrorModel, Narrowing, narrowing_to
from tapelaws.model.tensors import Array, Dtype, Shape, finfo, widened_dtype

# The errors in ulps that OpenCL's full profile allows. An ulp is at most two units of roundoff.
ULPS = {"div": 2.5, "sqrt": 3, "exp": 3, "log": 3, "tanh": 5, "pow": 16, "sin": 4, "erf": 16}
# The bounds are first-order in the unit roundoff, and are themselves rounded.
SECOND_ORDER = 1 + 2.0**-6
# A product that is split has at least so many terms in each part.
LEAST_BLOCK = 16


def _unit(dtype: Dtype, model: ErrorModel) -> float:
    return model.arithmetic.rounding * float(np.finfo(widened_dtype(dtype)).eps) / 2 + 2.0**-53


def _matrix_product(a: Array, b: Array) -> Array:
    """On a thin product, BLAS's threads take a hundred times as long if cores are short."""
    is_thin = min(*a.shape[-2:], b.shape[-1]) < 16
    return np.asarray(np.einsum("...ik,...kj->...ij", a, b) if is_thin else a @ b)


def _likely(sum_of_squares: Array, signed_sum: Array) -> Array:
    """The errors of a sum's terms may be independent, or may all come from one factor that they share."""
    return np.asarray(np.maximum(np.sqrt(sum_of_squares), abs(signed_sum)))


@dataclass(frozen=True)
class Precision:
    unit: float
    """The relative error of one rounding, in float32 at the least: the backend's, and that of `mid`."""
    floor: float
    """What one operation may lose to underflow."""
    ceiling: float
    """Past this, or past it for a divisor's reciprocal, some way to compute an op overflows."""
    dtype: Dtype
    in_dtype: Callable[[Dtype], "Precision"] = field(compare=False)
    """The same kind of precision, for another dtype."""
    is_whole_range: bool = False
    model: ErrorModel = DEFAULT_MODEL

    @staticmethod
    def rounding(dtype: Dtype, rescaled: bool, model: ErrorModel = DEFAULT_MODEL) -> "Precision":
        """If `rescaled`, what has underflowed may still be multiplied by two more factors."""
        info = np.finfo(widened_dtype(dtype))
        ceiling = 2.0 ** (info.maxexp // 4)
        floor = float(info.tiny) * (ceiling**2 if rescaled else 1)
        in_dtype = partial(Precision.rounding, rescaled=rescaled, model=model)
        return Precision(_unit(dtype, model), floor, ceiling, dtype, in_dtype, False, model)

    @staticmethod
    def whole_range(dtype: Dtype, model: ErrorModel = DEFAULT_MODEL) -> "Precision":
        """For a lone op, whose factors no other op can join. A constant like ln 2 may still scale them."""
        info, in_dtype = np.finfo(widened_dtype(dtype)), partial(Precision.whole_range, model=model)
        floor, ceiling = 4 * float(info.tiny), 2.0 ** (info.maxexp - 1)
        return Precision(_unit(dtype, model), floor, ceiling, dtype, in_dtype, True, model)

    @staticmethod
    def of_integers(dtype: Dtype, model: ErrorModel = DEFAULT_MODEL) -> "Precision":
        """Sums and products of integers do not round, in any order, while all stay below the ceiling."""
        bits, in_dtype = finfo(widened_dtype(dtype)).nmant, partial(Precision.of_integers, model=model)
        return Precision(0, 0, 2.0 ** (bits + 1) - 1, dtype, in_dtype, False, replace(model, sigmas=0))

    @cached_property
    def storage(self) -> Narrowing | None:
        """What the result of each step may be rounded to."""
        return narrowing_to(self.dtype, self.model.loss_scale) if self.model.stores_each_step else None

    def joined(self, first: Array, second: Array) -> Array:
        """The radius of two errors together."""
        return np.asarray(np.sqrt(first * first + second * second) if self.model.sigmas else first + second)

    @property
    def least_divisor(self) -> float:
        return max(1 / self.ceiling, self.floor)

    def in_any_grouping(self, *sizes: Array) -> Array:
        """Where no product of some of these factors, nor its reciprocal, overflows or underflows.

        Over a narrower range, the ceiling and the floor see to that.
        """
        if not self.is_whole_range:
            return np.asarray(True)
        exponents = [np.where(size == 0, 0, np.log2(size)) for size in sizes]
        above, below = (sum(np.maximum(sign * one, 0) for one in exponents) for sign in (1, -1))
        return np.asarray(np.maximum(above, below) < -np.log2(self.floor))

    def given(self, value: Array | float) -> "Ball":
        """An input. An infinity is known exactly, and a subnormal may be read as zero."""
        mid = np.asarray(value, np.float64)
        return self.ball(mid, np.where(abs(mid) < self.floor, abs(mid), 0), infinite=np.isinf(mid))

    @lru_cache(maxsize=1024)  # noqa: B019
    def number(self, value: float) -> "Ball":
        """The same few come up in every step of an optimizer."""
        return self.given(value)

    @lru_cache(maxsize=1024)  # noqa: B019
    def constant(self, value: float) -> "Ball":
        """A number that the backend may first round to its dtype."""
        return self.given(value).rounded(1).stored()

    def constants(self, values: Array) -> "Ball":
        """Likewise, but those that the dtype holds are exact."""
        exact = self.given(values)
        if not self.unit:
            return exact.only_where(np.asarray(values == np.rint(values)))
        in_float32 = exact.where(values.astype(np.float32) == values, exact.rounded(1))
        return (
            exact.where(values.astype(self.dtype) == values, in_float32.stored())
            if self.storage
            else in_float32
        )

    def ball(
        self,
        mid: Array,
        rad: Array | float,
        mass: Array | None = None,
        terms: float = 1,
        infinite: Array | None = None,
    ) -> "Ball":
        """Elements that may overflow or be NaN are lost: nothing is known of them. The `infinite` ones are
        kept."""
        mid = np.asarray(mid)
        rad = rad if np.shape(rad) == mid.shape else rad + np.zeros(mid.shape)
        mass = np.asarray(abs(mid) + rad if mass is None else np.maximum(mass, abs(mid) + rad))
        if mass.max(initial=0) <= self.ceiling:
            return Ball(self, mid, np.asarray(rad), mass, terms)
        lost, kept = ~(mass <= self.ceiling), np.asarray(False if infinite is None else infinite)
        mid = np.where(lost & ~kept, 0, mid)
        rad = np.where(kept, 0, np.where(lost, np.inf, rad))
        return Ball(self, mid, rad, np.where(lost, np.inf, mass), terms)

    def between(self, low: Array, high: Array) -> "Ball":
        mid = (low + high) / 2
        return self.ball(mid, self.either_way(np.maximum(abs(high - mid), abs(mid - low))))

    def either_way(self, distance: Array) -> Array:
        """The radius of a choice, as at a kink. Taken for random, its deviation is the whole distance."""
        return distance * (self.model.sigmas or 1)


@dataclass(frozen=True, eq=False)
class Ball:
    precision: Precision
    mid: Array
    rad: Array
    mass: Array
    """An element is a chain of additions of at most `terms` terms, whose magnitudes add up to at most
    this."""
    terms: float

    @property
    def shape(self) -> Shape:
        return self.mid.shape

    @cached_property
    def size(self) -> Array:
        """The largest magnitude that a correct evaluation may have."""
        return np.asarray(abs(self.mid) + self.rad)

    @property
    def low(self) -> Array:
        return np.asarray(self.mid - self.rad)

    @property
    def high(self) -> Array:
        return np.asarray(self.mid + self.rad)

    @property
    def is_bounded(self) -> Array:
        return np.asarray(np.isfinite(self.mass))

    def moved(self, move: Callable[[Array], Array]) -> "Ball":
        mid, rad, mass = (np.asarray(move(part)) for part in (self.mid, self.rad, self.mass))
        return Ball(self.precision, mid, rad, mass, self.terms)

    def where(self, condition: Array, other: "Ball") -> "Ball":
        pairs = ((self.mid, other.mid), (self.rad, other.rad), (self.mass, other.mass))
        mid, rad, mass = (np.where(condition, mine, others) for mine, others in pairs)
        return Ball(self.precision, mid, rad, mass, max(self.terms, other.terms))

    def only_where(self, known: Array) -> "Ball":
        return self if known.all() else self.where(known, self.precision.given(np.nan))

    def zeros(self) -> "Ball":
        return self.precision.given(np.zeros(self.shape))

    def masked(self) -> "Ball":
        """Zeros. They may come of a product with a mask, so an infinity may become NaN."""
        return self.zeros().only_where(self.is_bounded)

    def hull(self, other: "Ball") -> "Ball":
        """Either of the two, or anything between them."""
        p, low, high = self.precision, np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        mid, apart = (low + high) / 2, abs(self.mid - other.mid) / 2
        rad = np.maximum(abs(high - mid), abs(mid - low)) + (p.either_way(apart) - apart)
        return p.ball(mid, rad, np.maximum(self.mass, other.mass), max(self.terms, other.terms))

    def greater(self, other: "Ball") -> "Ball":
        """Element by element."""
        ball = self.precision.between(np.maximum(self.low, other.low), np.maximum(self.high, other.high))
        return ball.only_where(self.is_bounded & other.is_bounded)

    def by_side(self, edge: "Ball | float", below: "Ball", above: "Ball") -> "Ball":
        """One or the other, by the side of `edge` that this lies on. At the kink, anything between them."""
        at = self._ball(edge)
        return above.where(self.low > at.high, below.where(self.high < at.low, below.hull(above)))

    def any_share(self) -> "Ball":
        """From none of it to all of it."""
        p = self.precision
        return p.ball(self.mid / 2, p.either_way(abs(self.mid) / 2) + self.rad, self.mass, self.terms)

    def if_regroupable(self, *factors: "Ball") -> "Ball":
        """This product, where its factors may be multiplied in any grouping."""
        return self.only_where(self.precision.in_any_grouping(*(abs(factor.mid) for factor in factors)))

    def may_be_greatest(self, axes: Shape) -> Array:
        return np.asarray(self.high >= self.low.max(axes, keepdims=True, initial=-np.inf))

    def settled(self) -> "Ball":
        """As a single term: no later addition may be regrouped with those that made it."""
        return self.precision.ball(self.mid, self.rad, infinite=np.isinf(self.mid))

    def in_terms(self, count: int) -> "Ball":
        """It may join a chain of additions as that many terms, one after the other."""
        return replace(self, terms=count * self.terms)

    def widened(self, by: Array | float) -> "Ball":
        return self.precision.ball(self.mid, self.rad + by, self.mass + by, self.terms)

    def rounded(self, times: float) -> "Ball":
        """After that many more roundings, of the whole or of each term."""
        return self.widened(times * self.precision.unit * self.mass + self.precision.floor)

    def narrowed(self, to: Narrowing | None, error: Array | None = None) -> "Ball":
        """After a rounding to fewer bits, which an implementation may also leave out.

        `error` is the most that it moves each element, where more is known than the element's size.
        """
        if to is None:
            return self
        p, is_infinite = self.precision, np.isinf(self.mid)
        error = to.error_at(self.size) if error is None else error
        if not p.unit:  # Small integers fit.
            error = np.where(self.size * to.unit <= 1, 0, error)
        if p.model.sigmas:
            error = error * (p.model.sigmas / sqrt(3))  # Uniform on [-e, e], it has a deviation of e / √3.
        result = p.ball(self.mid, p.joined(self.rad, error), self.mass, self.terms, is_infinite)
        return result.only_where(np.asarray((self.size <= to.largest) | is_infinite))

    def stored(self) -> "Ball":
        """As the result of a step, which may be written in a 16-bit dtype."""
        return self.narrowed(self.precision.storage)

    def __neg__(self) -> "Ball":
        return Ball(self.precision, np.asarray(-self.mid), self.rad, self.mass, self.terms)

    def __add__(self, other: "Ball | float") -> "Ball":
        """In any order, n terms are wrong by at most (n - 1) u times their mass. This adds the difference."""
        p, b = self.precision, self._ball(other)
        mid, passed = self.mid + b.mid, self._passed_with(b, self.rad, b.rad)
        rounding = p.unit * (b.terms * self.mass + self.terms * b.mass) + p.floor
        mass, is_infinite = self.mass + b.mass + rounding, np.isinf(mid) & np.isfinite(passed)
        total = p.ball(mid, passed + rounding, mass, self.terms + b.terms, is_infinite)
        if not p.storage:
            return total
        # Either operand is a number of the dtype, so the nearest one is no further away.
        return total.narrowed(
            p.storage, np.minimum(p.storage.error_at(total.size), np.minimum(self.size, b.size))
        )

    def __sub__(self, other: "Ball | float") -> "Ball":
        return self + -self._ball(other)

    def __rsub__(self, other: float) -> "Ball":
        return -self + other

    def __mul__(self, other: "Ball | float") -> "Ball":
        b = self._ball(other)
        return self._keeping_infinities(b, self._product(b, np.multiply, 1)).stored()

    def __matmul__(self, other: "Ball") -> "Ball":
        p, terms = self.precision, self.shape[-1]
        in_16_bits, arithmetic = narrowing_to(p.model.products, p.model.loss_scale), p.model.arithmetic
        operands = in_16_bits or (arithmetic.float32_operands if p.dtype == "float32" else None)
        a, b = self.narrowed(operands), other.narrowed(operands)
        result = a._product(b, _matrix_product, terms)
        if arithmetic.truncation and p.dtype != "float64":
            # Terms are aligned by their exponent fields, where a subnormal counts as the least normal.
            least = float(finfo(p.model.products or p.dtype).tiny)
            sizes = (np.where(x.size > 0, np.maximum(x.size, least), 0) for x in (a, b))
            result = result.widened(
                (arithmetic.truncation * (terms + 1) + 1) * p.unit * _matrix_product(*sizes)
            )
        if in_16_bits:  # Partial sums may round too. Only among subnormals is that more than operands lose.
            result = result.widened(np.minimum(ceil(terms / LEAST_BLOCK) * in_16_bits.floor, result.mass))
        return result.narrowed(in_16_bits or p.storage)

    def __truediv__(self, other: "Ball | float") -> "Ball":
        p, b = self.precision, self._ball(other)
        least, quotient = abs(b.mid) - b.rad, self.mid / b.mid
        passed = self._passed_with(b, self.rad, abs(quotient) * b.rad)
        rad = (passed + 2 * ULPS["div"] * p.unit * self.mass) / least + p.floor
        # It may be a product with a reciprocal, which may have underflowed.
        rad = rad + np.where(b.size * p.floor > 1, abs(quotient), 0)
        result = p.ball(quotient, rad).only_where((least >= p.least_divisor) & b.is_bounded)
        return self._keeping_infinities(b, result).stored()

    def _keeping_infinities(self, scale: "Ball", scaled: "Ball") -> "Ball":
        """A masked score stays masked under a factor or a divisor that is one term, and surely not zero."""
        if scale.terms > 1 or not (is_infinite := np.isinf(self.mid)).any():
            return scaled
        is_kept = (
            is_infinite & (abs(scale.mid) - scale.rad >= self.precision.least_divisor) & scale.is_bounded
        )
        return self.precision.given(self.mid * scale.mid).where(is_kept, scaled)

    def _product(self, b: "Ball", times: Callable[[Array, Array], Array], terms: int) -> "Ball":
        """Either factor may be multiplied out over the other's terms."""
        p, mine, others = self.precision, self.size, b.size
        mass = times(mine, others) if p.unit else times(self.mass, b.mass)
        spread = times(self.mass, others) + times(mine, b.mass - others)
        rounding = p.unit * ((terms - 1) * mass + spread) + terms * p.floor
        if p.model.sigmas and terms > 1:
            from_a = _likely(times(self.rad**2, others**2), times(self._signed_rad, b.mid))
            from_b = _likely(times(self.mid**2, b.rad**2), times(self.mid, b._signed_rad))
        else:
            from_a, from_b = times(self.rad, others), times(abs(self.mid), b.rad)
        passed = self._passed_with(b, from_a, from_b)
        return p.ball(times(self.mid, b.mid), passed + rounding, mass + rounding, max(terms, 1))

    def _passed_with(self, other: "Ball", mine: Array, others: Array) -> Array:
        """The errors of x and x are not independent."""
        return np.asarray(mine + others) if other is self else self.precision.joined(mine, others)

    @property
    def _signed_rad(self) -> Array:
        return np.asarray(np.copysign(self.rad, self.mid))

    def _ball(self, other: "Ball | float") -> "Ball":
        """A scalar that was worked out in float32 may be rounded where it meets a 16-bit tensor."""
        if not isinstance(other, Ball):
            return self.precision.number(other)
        return (
            other if other.precision.dtype == self.precision.dtype else other.narrowed(self.precision.storage)
        )

    def sum(self, axes: Sequence[int], keepdims: bool = True, shares_no_factor: bool = False) -> "Ball":
        p, count = self.precision, prod(self.shape[axis] for axis in axes)
        total = partial(np.sum, axis=tuple(axes), keepdims=keepdims)
        mid, mass = total(self.mid), total(self.mass)
        if p.model.sigmas:
            rad = _likely(total(self.rad**2), total(self._signed_rad) * (not shares_no_factor))
        else:
            rad = total(self.rad)
        rounding = p.unit * max(count - 1, 0) * self.terms * mass + count * p.floor
        return p.ball(mid, rad + rounding, mass + rounding, max(count, 1) * self.terms).stored()

    def sum_to(self, shape: Shape) -> "Ball":
        if self.shape == shape:
            return self
        padded = (1,) * (self.mid.ndim - len(shape)) + shape
        stretched = [axis for axis, n in enumerate(padded) if n == 1]
        return self.sum(stretched).moved(lambda part: part.reshape(shape))

    def through(self, function: Callable[[Array], Array], ulps: float) -> "Ball":
        """For a function that is monotonic on each ball."""
        mid, reach = function(self.mid), self.rad + 2.0**-52 * abs(self.mid)  # The ends are rounded too.
        passed = np.maximum(abs(function(self.mid - reach) - mid), abs(function(self.mid + reach) - mid))
        return self.precision.ball(mid, passed).rounded(2 * ulps).only_where(self.is_bounded).stored()

    def wave(self, function: Callable[[Array], Array]) -> "Ball":
        """For sin and cos, whose slope is at most 1."""
        arithmetic = self.precision.model.arithmetic
        result = self.precision.ball(function(self.mid), np.minimum(self.rad, 2) + arithmetic.absolute_sin)
        is_known = self.is_bounded & (self.size <= arithmetic.largest_angle)
        return result.rounded(2 * ULPS["sin"]).only_where(is_known).stored()

    def root(self) -> "Ball":
        """Of something that is never below zero, though its ball may be."""
        return self.through(lambda x: np.sqrt(np.maximum(x, 0)), ULPS["sqrt"])

    def exp(self) -> "Ball":
        """It may be 2^(x log2 e), where the constant and the product are both rounded."""
        result, is_masked = self.settled().rounded(2).through(np.exp, ULPS["exp"]), self.mid == -np.inf
        return self.zeros().where(is_masked, result) if is_masked.any() else result

    def log(self) -> "Ball":
        """It may be log2(x) ln 2."""
        return self.through(np.log, ULPS["log"]).rounded(2).as_a_logarithm()

    def as_a_logarithm(self) -> "Ball":
        """Near 1, some devices give a logarithm only to within an absolute error."""
        error = self.precision.model.arithmetic.absolute_log
        return self.widened(np.where(abs(self.mid) - self.rad <= np.log(2), error, 0)) if error else self

    def tanh(self) -> "Ball":
        """It may be 2 / (1 + exp(-2x)) - 1, whose error is in ulps of 1 and not of the result."""
        p = self.precision
        return self.through(np.tanh, 0).widened(2 * ULPS["tanh"] * p.unit + p.model.arithmetic.absolute_tanh)

    def power(self, n: int) -> "Ball":
        """By repeated products, or as exp(n log x)."""
        if n == 0:
            return self.precision.given(np.ones(self.shape)).only_where(self.is_bounded)
        p, logarithm = self.precision, np.where(self.mid == 0, 0, abs(np.log(abs(self.mid))))
        result = self.through(lambda x: x ** float(n), ULPS["pow"])
        of_logarithm = (1 + 2 * ULPS["log"] * logarithm) * p.unit + p.model.arithmetic.absolute_log
        result = result.widened(abs(n) * of_logarithm * result.size)
        if n not in (-1, 1, 2):  # The first square may be stored too.
            result = result.stored()
        reciprocal_is_bounded = (abs(self.mid) - self.rad) ** abs(n) >= self.precision.least_divisor
        return result if n > 0 else result.only_where(reciprocal_is_bounded & (abs(self.mid) > self.rad))
