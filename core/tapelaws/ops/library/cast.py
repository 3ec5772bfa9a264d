import numpy as np

from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import ALL_DTYPES, Dtype, numpy_dtype
from tapelaws.ops.kit import Ball, Shape, Tensor, elementwise, primitive

_SAMPLES = elementwise().but(draw=lambda choices, x: ([], {"dtype": choices.pick(choices.dtypes)}), cases=60)


@primitive(samples=_SAMPLES, meaning=lambda x, dtype: x, exact=True)
def cast(x: Shape, *, dtype: str) -> Shape:
    """x, rounded to `dtype`."""
    if dtype not in ALL_DTYPES:
        raise InvalidArgument(f"dtype must be one of {', '.join(ALL_DTYPES)}, not {dtype!r}")
    numpy_dtype(dtype)
    return x


@cast.derivative
def _(g: Tensor, y: Tensor, x: Tensor, dtype: str) -> Tensor:
    """g, rounded to the dtype of x."""
    return g.cast(x.dtype)


@cast.bound
def _(x: Ball, dtype: Dtype) -> Ball:
    """A compiler may move a cast past the ops around it, so it rounds as the coarser dtype does."""
    before, after = x.precision, x.precision.in_dtype(dtype)
    moved = after.ball(x.mid, x.rad, x.mass, x.terms, infinite=np.isinf(x.mid))
    if after == before:
        return moved
    rounded = (
        moved if after.unit == before.unit else moved.rounded(after.unit > before.unit).widened(before.floor)
    )
    is_exact = (x.rad == 0) & (x.mid.astype(dtype) == x.mid) & ((x.mid == 0) | (abs(x.mid) >= after.floor))
    return moved.where(is_exact, rounded.stored())
