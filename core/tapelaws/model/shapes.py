"""Shape rules: each gives the shape of a result, or refuses."""

from collections.abc import Sequence
from itertools import zip_longest
from math import inf, prod

from tapelaws.model.refusals import (
    AxisOutOfBounds,
    CapacityExceeded,
    DuplicateAxis,
    IncompatibleBroadcast,
    InnerDimensionMismatch,
    InvalidArgument,
    RankExceeded,
    RankMismatch,
    ShapeMismatch,
    ValueCountMismatch,
)
from tapelaws.model.tensors import Shape

MAX_RANK = 8
MAX_ELEMENTS = 2**48


def allowed(shape: Sequence[int]) -> Shape:
    """`shape` itself, if a tensor may have it."""
    if len(shape) > MAX_RANK:
        raise RankExceeded(f"a tensor may have at most {MAX_RANK} axes, not {len(shape)}")
    if any(extent < 0 for extent in shape):
        raise InvalidArgument(f"shape {list(shape)} has a negative extent")
    # Zeros are left out, since a sum over the empty axis would bring the other extents to life.
    if prod(extent for extent in shape if extent) > MAX_ELEMENTS:
        raise CapacityExceeded(f"shape {list(shape)} spans more than 2^48 elements")
    return tuple(shape)


def holding(shape: Sequence[int], count: int) -> Shape:
    """`shape` itself, if it is allowed and has `count` elements."""
    elements = prod(allowed(shape))
    if elements != count:
        raise ValueCountMismatch(f"shape {list(shape)} has {elements} elements, but there are {count} values")
    return tuple(shape)


def broadcast(a: Shape, *others: Shape) -> Shape:
    """NumPy's rule: line up the last axes, and stretch extents of 1."""
    for b in others:
        if a != b:
            pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))
            if any(m != n and 1 not in (m, n) for m, n in pairs):
                raise IncompatibleBroadcast(f"shapes {list(a)} and {list(b)} do not broadcast")
            a = allowed([n if m == 1 else m for m, n in reversed(pairs)])
    return a


def product(a: Shape, b: Shape, *, transposed: bool = False) -> Shape:
    """Rows of `a` by columns of `b` (by its rows, if `transposed`); leading axes broadcast."""
    if len(a) < 2 or len(b) < 2:
        raise RankMismatch(f"a matrix product needs 2 or more axes on each side, not {list(a)} and {list(b)}")
    inner, columns = (b[-1], b[-2]) if transposed else (b[-2], b[-1])
    if a[-1] != inner:
        raise InnerDimensionMismatch(
            f"shapes {list(a)} and {list(b)} have inner extents {a[-1]} and {inner}, which differ"
        )
    return allowed((*broadcast(a[:-2], b[:-2]), a[-2], columns))


def axis_index(rank: int, axis: int) -> int:
    """`axis` counted from the first, where a negative one counts from the last."""
    if not -rank <= axis < rank:
        raise AxisOutOfBounds(f"axis {axis} does not exist in a tensor with {rank} axes")
    return axis % rank


def reduced_axes(rank: int, axes: Sequence[int] | None) -> tuple[int, ...]:
    """The axes that a reduction removes, ascending. None listed means all; a 0-d tensor accepts 0 and -1."""
    chosen: set[int] = set()
    for given in axes or ():
        axis = 0 if rank == 0 and given in (0, -1) else axis_index(rank, given)
        if axis in chosen:
            raise DuplicateAxis(f"axis {axis} is listed twice")
        chosen.add(axis)
    return tuple(axis for axis in range(rank) if axis in chosen or not chosen)


def reduction(x: Shape, axes: Sequence[int] | None = None, keepdims: bool = False) -> Shape:
    gone = reduced_axes(len(x), axes)
    return tuple(1 if axis in gone else n for axis, n in enumerate(x) if keepdims or axis not in gone)


def with_extent(x: Shape, axis: int, extent: int) -> Shape:
    axis = axis_index(len(x), axis)
    return allowed((*x[:axis], extent, *x[axis + 1 :]))


def rows(x: Shape) -> Shape:
    """`x` itself, if it has a last axis."""
    axis_index(len(x), -1)
    return x


def same(a: Shape, b: Shape) -> Shape:
    if a != b:
        raise ShapeMismatch(f"shapes {list(a)} and {list(b)} differ")
    return a


def of_rank(x: Shape, least: int, most: int = MAX_RANK) -> Shape:
    if not least <= len(x) <= most:
        raise RankMismatch(f"it takes {least}{f' to {most}' * (most > least)} axes, not shape {list(x)}")
    return x


def normalized(x: Shape, *parameters: Shape, eps: float, axis: int = -1) -> Shape:
    """`x` itself, if a norm can take it with this weight and any bias."""
    extents = (x[axis_index(len(x), axis)],)
    if set(parameters) != {extents}:
        names = " and ".join(["weight", "bias"][: len(parameters)])
        given = " and ".join(str(list(shape)) for shape in parameters)
        raise ShapeMismatch(f"the {names} for shape {list(x)} must have shape {list(extents)}, not {given}")
    if not 0 <= eps < inf:
        raise InvalidArgument(f"eps must be finite and not negative, not {eps:g}")
    return x
