from functools import reduce
from operator import mul

from tapelaws.ops.kit import Ball, Bounded, Choices, Drawn, Shape, Tensor, elementwise, op, widest

EXPONENTS = (2, 3, 0, 1, -1, 2, -2, 4, 5, -3, 7)
HUGE_EXPONENTS = (31, -100, 2**24 + 1, 2**63 - 1, -(2**63))


def _draw(choices: Choices, x: Shape) -> Drawn:
    is_huge = choices.corners and choices.one_in(16)
    return [], {"exponent": choices.pick(HUGE_EXPONENTS if is_huge else EXPONENTS)}


_SAMPLES = elementwise().but(draw=_draw, hazards=["zeros"], cases=150)


@op(samples=_SAMPLES, meaning=lambda x, exponent: x**exponent, shape=lambda x, exponent: x, is_fused=True)
def pow_(x: Tensor, *, exponent: int) -> Tensor:
    """Starts at 1, and multiplies by x, x², x⁴ and so on wherever |n| has a bit, lowest first. Each is the
    square of the one before. If n is negative, it is 1 over that."""
    product = x.new_full(x.shape, 1)
    for bit in reversed(f"{abs(exponent):b}"):
        if bit == "1":
            product = product * x
        x = x * x
    return 1 / product if exponent < 0 else product


@pow_.derivative
def _(g: Tensor, y: Tensor, x: Tensor, exponent: int) -> Tensor:
    """g * (n * pow(x, n - 1)), or +0.0 if n is 0."""
    return g * (float(exponent) * x ** (exponent - 1)) if exponent else x.new_full(x.shape, 0)


def _power(x: Ball, n: int) -> Ball:
    """In 16 bits each product may round, and each square doubles the errors before it."""
    y = x.power(n)
    if not (x.precision.storage and n):
        return y
    square, factors = x, []
    for bit in reversed(f"{abs(n):b}"):
        factors += [square] * (bit == "1")
        square = square * square
    product = reduce(mul, factors)
    return widest(y, product if n > 0 else x.precision.given(1) / product)


@pow_.bound
def _(x: Ball, exponent: int) -> Bounded:
    def vjp(g: Ball) -> list[Ball]:
        if exponent == 0:
            return [g.masked()]
        slope = _power(x, exponent - 1)
        # By repeated squaring, x is sent a term for each product that it takes part in.
        terms = 1 + exponent.bit_length()
        sent = g * slope * exponent
        sent = widest(sent, g * (slope * exponent)) if x.precision.storage else sent
        return [sent.if_regroupable(g * exponent, slope).in_terms(terms)]

    return _power(x, exponent), vjp
