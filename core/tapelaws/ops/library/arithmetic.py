"""Python's operators."""

import operator

from tapelaws.ops.kit import Ball, Bounded, Shape, Tensor, elementwise, primitive, shapes, widest

_OFTEN = elementwise(2).but(cases=250)


@primitive(samples=_OFTEN, meaning=operator.add, exact=True, infix="+")
def add(a: Shape, b: Shape) -> Shape:
    """a + b."""
    return shapes.broadcast(a, b)


@add.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """S(g) to a, then S(g) to b."""
    return g, g


@primitive(samples=_OFTEN, meaning=operator.sub, exact=True, infix="-")
def sub(a: Shape, b: Shape) -> Shape:
    """a - b."""
    return shapes.broadcast(a, b)


@sub.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """S(g) to a, then S(-g) to b."""
    return g, -g


@primitive(samples=_OFTEN, meaning=operator.mul, exact=True, infix="*")
def mul(a: Shape, b: Shape) -> Shape:
    """a * b."""
    return shapes.broadcast(a, b)


@mul.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """S(g * b) to a, then S(g * a) to b."""
    return g * b, g * a


@primitive(samples=elementwise(2), meaning=operator.truediv, infix="/")
def div(a: Shape, b: Shape) -> Shape:
    """a / b."""
    return shapes.broadcast(a, b)


@div.derivative
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """S(g / b) to a, then S(-((g / b) * y)) to b."""
    return g / b, -((g / b) * y)


@primitive(samples=elementwise(), meaning=operator.neg, exact=True)
def neg(x: Shape) -> Shape:
    """-x. It flips the sign bit, a zero's too."""
    return x


@neg.derivative
def _(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """-g."""
    return -g


for _op in (add, sub, mul, neg):
    _op.bound(getattr(operator, _op.name))


@div.bound
def _(a: Ball, b: Ball) -> Bounded:
    """The divisor may be sent -g a / b^2, with its factors in any grouping."""

    def vjp(g: Ball) -> list[Ball]:
        is_safe = a.precision.in_any_grouping(abs(g.mid), abs(a.mid), 1 / abs(b.mid), 1 / abs(b.mid))
        return [g / b, -(g * a / b / b).rounded(1).only_where(is_safe)]

    def vjp_in_16_bits(g: Ball) -> list[Ball]:
        """Each grouping overflows and underflows in places of its own."""
        (to_a, to_b), one = vjp(g), a.precision.given(1)
        groupings = (g / b * (a / b), g * (a / b / b), g * a / (b * b), g * (one / (b * b)) * a)
        return [widest(to_a, g * (one / b)), widest(to_b, *map(operator.neg, groupings))]

    if a.precision.storage:
        return widest(a / b, a * (a.precision.given(1) / b)), vjp_in_16_bits
    return a / b, vjp
