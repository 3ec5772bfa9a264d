"""The two ops without operands."""

from tapelaws.ops.kit import Array, Integers, Samples, Shape, primitive, shapes


@primitive(samples=Samples())
def leaf(*, value: Array, shape: Integers | None = None) -> Shape:
    """An input that takes a gradient."""
    return shapes.holding(value.shape if shape is None else shape, value.size)


@primitive(samples=Samples())
def constant(*, value: Array, shape: Integers | None = None) -> Shape:
    """An input that takes none."""
    return leaf.shape(value=value, shape=shape)
