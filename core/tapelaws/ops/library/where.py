from tapelaws.ops.kit import Ball, Shape, Tensor, elementwise, primitive, shapes


@primitive(
    samples=elementwise(3).but(main=1, hazards=["ties"]), meaning=lambda c, a, b: a if c else b, exact=True
)
def where(condition: Shape, a: Shape, b: Shape) -> Shape:
    """a where the condition is not 0, as a NaN is not, and b elsewhere."""
    return shapes.broadcast(condition, a, b)


@where.derivative
def _(g: Tensor, y: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> tuple[None, Tensor, Tensor]:
    """nothing to the condition; to a and then to b, S of g where it was chosen and +0.0 elsewhere."""
    return None, where(condition, g, 0), where(condition, 0, g)


@where.bound
def _(condition: Ball, a: Ball, b: Ball) -> Ball:
    return a.where(abs(condition.mid) > condition.rad, b.where(condition.size == 0, a.hull(b)))
