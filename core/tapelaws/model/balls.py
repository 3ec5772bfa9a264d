"""Ball arithmetic: every correct evaluation of an element lies within `rad` of `mid`, a float64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from math import prod

import numpy as np

from tapelaws.model.tensors import Array, Dtype, Shape

# The errors in ulps that OpenCL's full profile allows. An ulp is at most two units of roundoff.
ULPS = {"div": 2.5, "sqrt": 3, "exp": 3, "log": 3, "tanh": 5, "pow": 16, "sin": 4, "erf": 16}
# The bounds are first-order in the unit roundoff, and are themselves rounded.
SECOND_ORDER = 1 + 2.0**-6


@dataclass(frozen=True)
class Precision:
    unit: float
    """The relative error of one rounding: the backend's, and that of `mid`."""
    floor: float
    """What one operation may lose to underflow."""
    ceiling: float
    """Past this, or past it for a divisor's reciprocal, some way to compute an op overflows."""
    dtype: Dtype
    in_dtype: Callable[[Dtype], "Precision"] = field(compare=False)
    """The same kind of precision, for another dtype."""
    is_whole_range: bool = False

    @staticmethod
    def rounding(dtype: Dtype, rescaled: bool) -> "Precision":
        """If `rescaled`, what has underflowed may still be multiplied by two more factors."""
        info = np.finfo(dtype)
        ceiling = 2.0 ** (info.maxexp // 4)
        unit, floor = float(info.eps) / 2 + 2.0**-53, float(info.tiny) * (ceiling**2 if rescaled else 1)
        return Precision(unit, floor, ceiling, dtype, partial(Precision.rounding, rescaled=rescaled))

    @staticmethod
    def whole_range(dtype: Dtype) -> "Precision":
        """For a lone op, whose factors no other op can join. A constant like ln 2 may still scale them."""
        info = np.finfo(dtype)
        unit, ceiling = float(info.eps) / 2 + 2.0**-53, 2.0 ** (info.maxexp - 1)
        return Precision(unit, 4 * float(info.tiny), ceiling, dtype, Precision.whole_range, True)

    @staticmethod
    def of_integers(dtype: Dtype) -> "Precision":
        """Sums and products of integers do not round, in any order, while all stay below the ceiling."""
        return Precision(0, 0, 2.0 ** (np.finfo(dtype).nmant + 1) - 1, dtype, Precision.of_integers)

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
        return self.given(value).rounded(1)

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
        return self.ball(mid, np.maximum(abs(high - mid), abs(mid - low)))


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
        both = self.precision.between(np.minimum(self.low, other.low), np.maximum(self.high, other.high))
        mass, terms = np.maximum(self.mass, other.mass), max(self.terms, other.terms)
        return self.precision.ball(both.mid, both.rad, mass, terms)

    def by_side(self, edge: "Ball | float", below: "Ball", above: "Ball") -> "Ball":
        """One or the other, by the side of `edge` that this lies on. At the kink, anything between them."""
        at = self._ball(edge)
        return above.where(self.low > at.high, below.where(self.high < at.low, below.hull(above)))

    def any_share(self) -> "Ball":
        """From none of it to all of it."""
        return self.precision.ball(self.mid / 2, abs(self.mid) / 2 + self.rad, self.mass, self.terms)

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

    def __neg__(self) -> "Ball":
        return Ball(self.precision, np.asarray(-self.mid), self.rad, self.mass, self.terms)

    def __add__(self, other: "Ball | float") -> "Ball":
        """In any order, n terms are wrong by at most (n - 1) u times their mass. This adds the difference."""
        p, b = self.precision, self._ball(other)
        mid, passed = self.mid + b.mid, self.rad + b.rad
        rounding = p.unit * (b.terms * self.mass + self.terms * b.mass) + p.floor
        mass, is_infinite = self.mass + b.mass + rounding, np.isinf(mid) & np.isfinite(passed)
        return p.ball(mid, passed + rounding, mass, self.terms + b.terms, is_infinite)

    def __sub__(self, other: "Ball | float") -> "Ball":
        return self + -self._ball(other)

    def __rsub__(self, other: float) -> "Ball":
        return -self + other

    def __mul__(self, other: "Ball | float") -> "Ball":
        return self._product(self._ball(other), np.multiply, 1)

    def __matmul__(self, other: "Ball") -> "Ball":
        # Without BLAS, whose threads take a hundred times as long on a long thin product if cores are short.
        return self._product(other, partial(np.einsum, "...ik,...kj->...ij"), self.shape[-1])

    def __truediv__(self, other: "Ball | float") -> "Ball":
        p, b = self.precision, self._ball(other)
        least, quotient = abs(b.mid) - b.rad, self.mid / b.mid
        rad = (self.rad + abs(quotient) * b.rad + 2 * ULPS["div"] * p.unit * self.mass) / least + p.floor
        # It may be a product with a reciprocal, which may have underflowed.
        rad = rad + np.where(b.size * p.floor > 1, abs(quotient), 0)
        return p.ball(quotient, rad).only_where((least >= p.least_divisor) & b.is_bounded)

    def _product(self, b: "Ball", times: Callable[[Array, Array], Array], terms: int) -> "Ball":
        """Either factor may be multiplied out over the other's terms."""
        p, mine, others = self.precision, self.size, b.size
        mass = times(mine, others) if p.unit else times(self.mass, b.mass)
        spread = times(self.mass, others) + times(mine, b.mass - others)
        rounding = p.unit * ((terms - 1) * mass + spread) + terms * p.floor
        passed = times(self.rad, others) + times(abs(self.mid), b.rad)
        return p.ball(times(self.mid, b.mid), passed + rounding, mass + rounding, max(terms, 1))

    def _ball(self, other: "Ball | float") -> "Ball":
        return other if isinstance(other, Ball) else self.precision.number(other)

    def sum(self, axes: Sequence[int], keepdims: bool = True) -> "Ball":
        p, count = self.precision, prod(self.shape[axis] for axis in axes)
        mid, rad, mass = (
            part.sum(tuple(axes), keepdims=keepdims) for part in (self.mid, self.rad, self.mass)
        )
        rounding = p.unit * max(count - 1, 0) * self.terms * mass + count * p.floor
        return p.ball(mid, rad + rounding, mass + rounding, max(count, 1) * self.terms)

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
        return self.precision.ball(mid, passed).rounded(2 * ulps).only_where(self.is_bounded)

    def wave(self, function: Callable[[Array], Array]) -> "Ball":
        """For sin and cos, whose slope is at most 1."""
        result = self.precision.ball(function(self.mid), np.minimum(self.rad, 2))
        return result.rounded(2 * ULPS["sin"]).only_where(self.is_bounded)

    def root(self) -> "Ball":
        """Of something that is never below zero, though its ball may be."""
        return self.through(lambda x: np.sqrt(np.maximum(x, 0)), ULPS["sqrt"])

    def exp(self) -> "Ball":
        """It may be 2^(x log2 e), where the constant and the product are both rounded."""
        return self.settled().rounded(2).through(np.exp, ULPS["exp"])

    def log(self) -> "Ball":
        """It may be log2(x) ln 2."""
        return self.through(np.log, ULPS["log"]).rounded(2)

    def tanh(self) -> "Ball":
        """It may be 2 / (1 + exp(-2x)) - 1, whose error is in ulps of 1 and not of the result."""
        return self.through(np.tanh, 0).widened(2 * ULPS["tanh"] * self.precision.unit)

    def power(self, n: int) -> "Ball":
        """By repeated products, or as exp(n log x)."""
        if n == 0:
            return self.precision.given(np.ones(self.shape)).only_where(self.is_bounded)
        logarithm = np.where(self.mid == 0, 0, abs(np.log(abs(self.mid))))
        result = self.through(lambda x: x ** float(n), ULPS["pow"])
        result = result.widened(
            abs(n) * (1 + 2 * ULPS["log"] * logarithm) * self.precision.unit * result.size
        )
        reciprocal_is_bounded = (abs(self.mid) - self.rad) ** abs(n) >= self.precision.least_divisor
        return result if n > 0 else result.only_where(reciprocal_is_bounded & (abs(self.mid) > self.rad))
