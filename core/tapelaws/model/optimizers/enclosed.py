"""A ball that NumPy code can compute with, so that a step which is written for arrays gives its own bound."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from math import isclose, prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tapelaws.model.balls import ULPS, Ball, Precision
from tapelaws.model.optimizers.bounded_step import as_a_blend
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import Array, Shape, finfo


class Undecided(Exception):
    """Which branch a step takes depends on its roundings."""


@dataclass(frozen=True, eq=False)
class Enclosed(NDArrayOperatorsMixin):
    ball: Ball
    is_setting: bool = False
    """It owes nothing to a tensor. A backend works it out in 32 bits or more, and takes the true branch."""
    weight: float = 1
    """The product of the settings that it was multiplied by last. In a blend, two of these add up to 1."""
    is_zero: Array | bool = False
    """Where no rounding can have made it anything else."""

    @property
    def shape(self) -> Shape:
        return self.ball.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def reshape(self, *shape: Any) -> "Enclosed":
        return Enclosed(self.ball.moved(lambda part: part.reshape(*shape)))

    def settled(self) -> "Enclosed":
        """As a buffer, which the next step cannot regroup."""
        return Enclosed(self.ball.settled(), self.is_setting, is_zero=self.is_zero)

    def item(self) -> "Enclosed":
        return replace(self, ball=self.ball.moved(lambda part: part.reshape(())))

    def sum(self, axis: int | Iterable[int] | None = None, keepdims: bool = False) -> "Enclosed":
        """A sum of squares may be the square of a norm."""
        axes = (
            range(self.ndim) if axis is None else np.atleast_1d(axis if isinstance(axis, int) else list(axis))
        )
        return Enclosed(
            self.ball.sum(list(map(int, axes)), keepdims).rounded(4 * ULPS["sqrt"]).stored().settled()
        )

    def mean(self, axis: int | Iterable[int] | None = None, keepdims: bool = False) -> Any:
        total = self.sum(axis, keepdims)
        return total / (self.size // max(total.size, 1))

    def __bool__(self) -> bool:
        if self.is_setting or self.ball.size == 0 or abs(self.ball.mid) > self.ball.rad:
            return bool(self.ball.mid)
        raise Undecided

    def __float__(self) -> float:
        raise _no_bound("float() or a function of `math`: use NumPy's")

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise _no_bound("np.asarray or np.array: leave them out")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else _no_bound(f".{name}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **more: Any) -> Any:
        if more:
            raise _no_bound("an update in place: write x = x + y")
        if method != "__call__" or ufunc.__name__ not in _FUNCTIONS:
            raise _no_bound(f"np.{ufunc.__name__}")
        alike = _in_one_precision(operands)
        result, is_setting = _FUNCTIONS[ufunc.__name__](*alike), all(x.is_setting for x in alike)
        if is_setting and ufunc.__name__ in _COMPARISONS:
            return bool(ufunc(*(x.ball.mid for x in alike)))
        return replace(result, is_setting=is_setting)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        if function.__name__ not in _ON_ARRAYS:
            raise _no_bound(f"np.{function.__name__}")
        return _ON_ARRAYS[function.__name__](*arguments, **keywords)


def _no_bound(what: str) -> InvalidArgument:
    return InvalidArgument(f"no bound can be derived through {what}")


def _in_one_precision(operands: Iterable[Any]) -> list[Enclosed]:
    """That of a tensor among them. A setting or a plain number may be rounded where it meets one."""
    enclosed = (x for x in operands if isinstance(x, Enclosed))
    precision = min(enclosed, key=lambda x: x.is_setting).ball.precision
    return [_in_precision(x, precision) for x in operands]


def _in_precision(x: Any, precision: Precision) -> Enclosed:
    if not isinstance(x, Enclosed):
        return setting(float(x), precision)
    if x.ball.precision.dtype == precision.dtype:
        return x
    return replace(x, ball=precision.ball(x.ball.mid, x.ball.rad).stored())


def setting(value: float, precision: Precision) -> Enclosed:
    is_exact = value in (0, 1, 2, 0.5)
    return Enclosed(precision.number(value) if is_exact else precision.constant(value), True, 1, value == 0)


def _weight(x: Enclosed) -> float:
    return float(x.ball.mid) if x.is_setting else x.weight


def _add(a: Enclosed, b: Enclosed) -> Enclosed:
    if a.is_zero is True or b.is_zero is True:
        return a if b.is_zero is True else b
    total = a.ball + b.ball
    if not (a.is_setting or b.is_setting) and 0 < a.weight < 1 and isclose(a.weight + b.weight, 1):
        total = as_a_blend(total, a.ball.size / a.weight, b.ball.size / b.weight, b.weight)
    return Enclosed(total, is_zero=a.is_zero & b.is_zero)


def _negative(x: Enclosed) -> Enclosed:
    return Enclosed(-x.ball, x.is_setting, is_zero=x.is_zero)


def _multiply(a: Enclosed, b: Enclosed) -> Enclosed:
    product = a.ball * b.ball
    return Enclosed(product, False, _weight(a) * _weight(b), (a.is_zero | b.is_zero) & product.is_bounded)


def _divide(a: Enclosed, b: Enclosed) -> Enclosed:
    """Zero stays zero over any divisor whose reciprocal the dtype holds."""
    quotient = a.ball / b.ball
    is_zero = a.is_zero & (abs(b.ball.mid) - b.ball.rad > 4 / float(finfo(b.ball.precision.dtype).max))
    if not np.any(is_zero):
        return Enclosed(quotient)
    return Enclosed(quotient.zeros().where(is_zero, quotient), is_zero=is_zero)


def _power(base: Enclosed, exponent: Enclosed) -> Enclosed:
    """As exp(exponent * log(base)), or a whole power by repeated products."""
    if exponent.is_setting and (n := float(exponent.ball.mid)) in (2, 0.5):
        return _multiply(base, base) if n == 2 else Enclosed(base.ball.root())
    if exponent.is_setting and n.is_integer():
        return Enclosed(base.ball.power(int(n)))
    result = (base.ball.log() * exponent.ball).exp()
    return Enclosed(result.only_where(np.asarray(base.ball.low > 0)))


def _maximum(a: Enclosed, b: Enclosed) -> Enclosed:
    return Enclosed(a.ball.greater(b.ball))


def _minimum(a: Enclosed, b: Enclosed) -> Enclosed:
    return _negative(_maximum(_negative(a), _negative(b)))


def _sign(x: Enclosed) -> Enclosed:
    """Any of the three, where x may be zero and is not surely so."""
    low, high = (np.where(x.is_zero, 0, np.sign(end)) for end in (x.ball.low, x.ball.high))
    return Enclosed(x.ball.precision.between(low, high).only_where(x.ball.is_bounded))


def _comparison(holds: Callable[[Array, Array], Array]) -> Callable[[Enclosed, Enclosed], Enclosed]:
    """1 or 0, and anything between where the roundings decide."""

    def compare(a: Enclosed, b: Enclosed) -> Enclosed:
        low, high, both_zero = a.ball.low - b.ball.high, a.ball.high - b.ball.low, a.is_zero & b.is_zero
        low, high = np.where(both_zero, 0, low), np.where(both_zero, 0, high)
        answers = np.array([holds(x, np.zeros(())) for x in (low, np.clip(0, low, high), high)], float)
        result = a.ball.precision.between(answers.min(0), answers.max(0))
        return Enclosed(result.only_where(a.ball.is_bounded & b.ball.is_bounded))

    return compare


def _where(*operands: Any) -> Enclosed:
    condition, a, b = (x.ball for x in _in_one_precision(operands))
    either = a.hull(b).only_where(condition.is_bounded)
    return Enclosed(a.where(abs(condition.mid) > condition.rad, b.where(condition.size == 0, either)))


def _filled(like: Enclosed, value: Any) -> Enclosed:
    _, fill = _in_one_precision((like, value))
    spread = fill.ball.moved(lambda part: np.broadcast_to(part, like.shape))
    return Enclosed(spread, is_zero=np.broadcast_to(fill.is_zero, like.shape))


def _clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _norm(x: Any) -> Any:
    return np.sqrt((x * x).sum())


_COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_FUNCTIONS: dict[str, Callable[..., Enclosed]] = {
    "add": _add,
    "subtract": lambda a, b: _add(a, _negative(b)),
    "negative": _negative,
    "multiply": _multiply,
    "square": lambda x: _multiply(x, x),
    "divide": _divide,
    "power": _power,
    "maximum": _maximum,
    "minimum": _minimum,
    "sign": _sign,
    "absolute": lambda x: Enclosed(replace(x.ball, mid=np.asarray(abs(x.ball.mid))), is_zero=x.is_zero),
    "sqrt": lambda x: Enclosed(x.ball.root().only_where(np.asarray(x.ball.high >= 0))),
    "exp": lambda x: Enclosed(x.ball.exp()),
    "log": lambda x: Enclosed(x.ball.log()),
    "tanh": lambda x: Enclosed(x.ball.tanh()),
}
_FUNCTIONS |= {name: _comparison(holds) for name, holds in _COMPARISONS.items()}
_ON_ARRAYS: dict[str, Any] = {
    "where": _where,
    "zeros_like": partial(_filled, value=0),
    "ones_like": partial(_filled, value=1),
    "full_like": _filled,
    "clip": _clip,
    "sum": Enclosed.sum,
    "mean": Enclosed.mean,
    "norm": _norm,
}
