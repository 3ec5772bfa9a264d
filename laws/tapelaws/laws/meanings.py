"""What the ops mean in real numbers, and their derivatives there. All is worked out in 256 bits."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import mpmath
import numpy as np

from tapelaws.laws.twins import the_cotangent
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import users_error
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter
from tapelaws.ops.record import Op
from tapelaws.ops.registry import op_of

BITS = 256
STEP = mpmath.ldexp(1, -80)
"""A central difference over this is exact for a quadratic, and otherwise wrong by about 2^-160."""
NOISE = 2.0**-140


def precise(x: Array) -> Array:
    return np.array(np.frompyfunc(mpmath.mpf, 1, 1)(x.astype(np.float64)), object)


@contextmanager
def _a_users_meaning(op: Op) -> Iterator[None]:
    """A function of `math` would round to a float without a word, and every difference would be zero."""
    rounded = mpmath.mpf.__float__

    def refused(number: Any) -> float:
        if not inspect.stack(0)[1].frame.f_globals["__name__"].startswith("mpmath"):
            raise TypeError("it rounds a number to a float; use the functions of mpmath")
        return float(rounded(number))

    mpmath.mpf.__float__ = refused
    try:
        yield
    except (TypeError, AttributeError, NameError, LookupError) as error:
        raise users_error(f"the meaning of {op.name}", error) from error
    finally:
        mpmath.mpf.__float__ = rounded


class Meant(Interpreter[Array]):
    """An op that states no meaning means its body."""

    def __init__(self, held: Sequence[Array] = ()) -> None:
        """The ops that send no gradient give the `held` values in turn, so that no difference passes them."""
        self._held, self.stopped = iter(held), list[Array]()

    def value(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        y = self.primitive(op, operands, fields) if op.meaning else super().value(op, operands, fields)
        if not op.sends_nothing:
            return y
        self.stopped.append(y)
        return next(self._held, y)

    def primitive(self, op: Op, operands: Sequence[Array], fields: Fields) -> Array:
        assert op.meaning
        shape = op.shape(*(x.shape for x in operands), **fields)
        if 0 in shape:
            return np.empty(shape, object)
        meaning: Any = partial(op.meaning, **{**op.defaults, **fields})
        if op.samples.group == "elements":
            meaning = np.frompyfunc(meaning, len(operands), 1)
        with nullcontext() if op.is_built_in else _a_users_meaning(op):
            return np.asarray(meaning(*operands), object)

    def constant(self, value: Array, beside: Array) -> Array:
        return precise(value)

    def summed_to(self, contribution: Array, shape: Shape) -> Array:
        raise NotImplementedError("a meaning is differentiated by differences")


def true_value(
    case: TapeCase, shifted: tuple[int, int, Any] = (-1, 0, 0), meant: Meant | None = None
) -> Array:
    """Of a case of one op. `shifted` is a source, one of its elements, and what to add to that."""
    *sources, node = case.nodes
    values, (source, element, shift) = [precise(one.fields["value"]) for one in sources], shifted
    if shift:
        values[source].flat[element] += shift
    return (meant or Meant()).value(op_of(node), [values[arg] for arg in node.args], node.fields)


def derivatives(case: TapeCase) -> Iterator[tuple[int, int, float, float]]:
    """For each element of each leaf, the derivative of sum(cotangent * output), and how far the differences
    may be from that. At a kink it is NaN."""
    cotangent, unshifted = precise(the_cotangent(case)), Meant()
    with mpmath.workprec(BITS):
        here = np.sum(cotangent * true_value(case, meant=unshifted))
    for k, source in enumerate(case.nodes):
        for element in range(source.fields["value"].size if source.op == "leaf" else 0):
            with mpmath.workprec(BITS):
                above, below = (
                    np.sum(cotangent * true_value(case, (k, element, h), Meant(unshifted.stopped)))
                    for h in (STEP, -STEP)
                )
                is_smooth = abs(above - 2 * here + below) <= STEP**1.5
                derivative = float((above - below) / (2 * STEP)) if is_smooth else np.nan
            yield k, element, derivative, NOISE * float(1 + abs(here))
