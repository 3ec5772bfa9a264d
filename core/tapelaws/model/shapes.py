"""Shape rules: each gives the shape of a result, or refuses."""

from collections.abc import Sequence
from itertools import zip_longest
from math import inf, prod

from tapelaws.model.refusals import (
    AxisOutOfBounds,
    CapacityExceeded,
    DuplicateAxis,
    EmptyReduction,
    IncompatibleBroadcast,
    IndexOutOfRange,
    InnerDimensionMismatch,
    InvalidArgument,
    NotLogits,
    RankExceeded,
    RankMismatch,
    ShapeMismatch,
    TargetOutOfRange,
    ValueCountMismatch,
)
from tapelaws.model.tensors import Shape

MAX_RANK = 8
MAX_CELLS = 2**48
DEFAULT_EPS = 1e-5


def allowed(shape: Sequence[int]) -> Shape:
    """`shape` itself, if a tensor may have it."""
    if len(shape) > MAX_RANK:
        raise RankExceeded(f"a tensor may have at most {MAX_RANK} axes, not {len(shape)}")
    if any(extent < 0 for extent in shape):
        raise InvalidArgument(f"shape {list(shape)} has a negative extent")
    # Zeros are left out, since a sum over the empty axis would bring the other extents to life.
    if prod(extent for extent in shape if extent) > MAX_CELLS:
        raise CapacityExceeded(f"shape {list(shape)} spans more than 2^48 cells")
    return tuple(shape)


def holding(shape: Sequence[int], count: int) -> Shape:
    """`shape` itself, if it is allowed and has `count` cells."""
    cells = prod(allowed(shape))
    if cells != count:
        raise ValueCountMismatch(f"shape {list(shape)} has {cells} cells, but there are {count} values")
    return tuple(shape)


def broadcast(a: Shape, b: Shape) -> Shape:
    """NumPy's rule: line up the last axes, and stretch extents of 1."""
    if a == b:
        return a
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        raise IncompatibleBroadcast(f"shapes {list(a)} and {list(b)} do not broadcast")
    return allowed([n if m == 1 else m for m, n in reversed(pairs)])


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


def maximum(x: Shape, axes: Sequence[int] | None = None, keepdims: bool = False) -> Shape:
    if any(x[axis] == 0 for axis in reduced_axes(len(x), axes)):
        raise EmptyReduction(f"there is no maximum over an empty axis of shape {list(x)}")
    return reduction(x, axes, keepdims)


def with_extent(x: Shape, axis: int, extent: int) -> Shape:
    axis = axis_index(len(x), axis)
    return allowed((*x[:axis], extent, *x[axis + 1 :]))


def permuted(x: Shape, axes: Sequence[int]) -> Shape:
    if len(axes) != len(x):
        raise RankMismatch(f"a transpose of shape {list(x)} lists {len(x)} axes, not {len(axes)}")
    reduced_axes(len(x), axes)  # For its refusals.
    return tuple(x[axis] for axis in axes)


def sliced(x: Shape, axis: int, start: int, stop: int, step: int = 1) -> Shape:
    extent = x[axis_index(len(x), axis)]
    if step < 1:
        raise InvalidArgument(f"the step of a slice must be 1 or more, not {step}")
    if not (0 <= start <= extent and 0 <= stop <= extent):
        raise IndexOutOfRange(f"a slice from {start} to {stop} does not lie within an extent of {extent}")
    return with_extent(x, axis, len(range(start, stop, step)))


def joined(*parts: Shape, axis: int) -> Shape:
    first, axis = parts[0], axis_index(len(parts[0]), axis)
    total = with_extent(first, axis, 0)
    for part in parts:
        if len(part) != len(first) or with_extent(part, axis, 0) != with_extent(first, axis, 0):
            raise ShapeMismatch(f"shapes {list(first)} and {list(part)} differ in more than axis {axis}")
        total = with_extent(total, axis, total[axis] + part[axis])
    return total


def selected(x: Shape, axis: int, indices: Sequence[int]) -> Shape:
    extent = x[axis_index(len(x), axis)]
    for index in indices:
        if not 0 <= index < extent:
            raise IndexOutOfRange(f"index {index} does not lie within an extent of {extent}")
    return with_extent(x, axis, len(indices))


def rows(x: Shape) -> Shape:
    """`x` itself, if it has a last axis."""
    axis_index(len(x), -1)
    return x


def normalized(x: Shape, weight: Shape, bias: Shape, eps: float = DEFAULT_EPS) -> Shape:
    if not weight == bias == rows(x)[-1:]:
        raise ShapeMismatch(
            f"the weight and bias for shape {list(x)} must have shape {list(x[-1:])}, "
            f"not {list(weight)} and {list(bias)}"
        )
    if not 0 <= eps < inf:
        raise InvalidArgument(f"eps must be finite and not negative, not {eps:g}")
    return x


def loss(a: Shape, b: Shape) -> Shape:
    broadcast(a, b)
    return ()


def classification(logits: Shape, targets: Sequence[int]) -> Shape:
    if len(logits) != 2:
        raise NotLogits(f"logits need 2 axes (rows, classes), not shape {list(logits)}")
    rows, classes = logits
    if len(targets) != rows:
        raise TargetOutOfRange(f"there are {len(targets)} targets for {rows} rows")
    for row, target in enumerate(targets):
        if not 0 <= target < classes:
            raise TargetOutOfRange(f"row {row} has target {target}, but there are {classes} classes")
    return ()
