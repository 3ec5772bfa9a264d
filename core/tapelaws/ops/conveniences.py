"""What people reach for on a tensor, beyond its ops. The engine's tensors and the abstract one share it."""

from math import prod
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np

from tapelaws.model import shapes
from tapelaws.model.refusals import IndexOutOfRange, InvalidArgument
from tapelaws.ops.foreign import holds_bools, require_no_bools
from tapelaws.ops.registry import OPS

AnyTensor = TypeVar("AnyTensor")


class Conveniences:
    __slots__ = ()
    __iter__ = None  # Or Python would iterate through `__getitem__`.

    @property
    def ndim(self: Any) -> int:
        return len(self.shape)

    @property
    def size(self: Any) -> int:
        return prod(self.shape)

    @property
    def T(self) -> Self:
        return _call("transpose", self, range(self.ndim)[::-1])

    @property
    def mT(self) -> Self:
        return self.swapaxes(-2, -1)

    def swapaxes(self, first: int, second: int) -> Self:
        for axis in (first, second):
            if not isinstance(axis, Integral) or isinstance(axis, bool):
                raise InvalidArgument(f"an axis is an integer, not {axis!r}")
        i, j = (shapes.axis_index(self.ndim, axis) for axis in (first, second))
        return (
            self if i == j else _call("transpose", self, [{i: j, j: i}.get(k, k) for k in range(self.ndim)])
        )

    def softmax(self, axis: int = -1) -> Self:
        return _call("softmax", self.swapaxes(axis, -1)).swapaxes(axis, -1)

    def log_softmax(self, axis: int = -1) -> Self:
        return _call("log_softmax", self.swapaxes(axis, -1)).swapaxes(axis, -1)

    def __pow__(self, exponent: Any) -> Self:
        return _call("pow" if isinstance(exponent, Integral) else "power", self, exponent)

    def __rpow__(self, base: Any) -> Self:
        return OPS["power"](base, self)  # type: ignore[no-any-return]

    def __abs__(self) -> Self:
        return _call("abs", self)

    def __lt__(self, other: Any) -> Self:
        return _call("less", self, other)

    def __le__(self, other: Any) -> Self:
        return _call("less_equal", self, other)

    def __gt__(self, other: Any) -> Self:
        return OPS["less"](other, self)  # type: ignore[no-any-return]

    def __ge__(self, other: Any) -> Self:
        return OPS["less_equal"](other, self)  # type: ignore[no-any-return]

    def __getitem__(self, index: Any) -> Self:
        """As in PyTorch: integers, slices, `...`, None, and at most one array of integers."""
        x: Any = self
        picks, shape, extents = list[range | list[int]](), list[int](), iter(x.shape)
        for entry in _one_for_each_axis(index, self.ndim):
            if entry is None:
                shape.append(1)
            elif isinstance(entry, slice):
                picks.append(_steps(entry, next(extents)))
                shape.append(len(picks[-1]))
            else:
                picks.append(_positions(entry, next(extents)))
                shape += np.shape(entry)
        shapes.allowed(shape)  # Every error comes before the first node.
        for axis, chosen in enumerate(picks):
            if not isinstance(chosen, range) or chosen.step < 0:
                x = x.index_select(axis, list(chosen))
            elif len(chosen) < x.shape[axis]:
                x = x.slice(axis, chosen.start, chosen.stop, chosen.step)
        return x if x.shape == tuple(shape) else x.reshape(shape)  # type: ignore[no-any-return]


def _call(op: str, tensor: AnyTensor, *others: Any) -> AnyTensor:
    return OPS[op](tensor, *others)  # type: ignore[no-any-return]


def _one_for_each_axis(index: Any, rank: int) -> list[Any]:
    entries = list(index) if isinstance(index, tuple) else [index]
    gaps = [k for k, entry in enumerate(entries) if entry is ...]
    used = sum(entry is not None for entry in entries) - len(gaps)
    if used > rank or len(gaps) > 1:
        raise InvalidArgument(
            f"an index of a tensor with {rank} axes takes at most that many entries, and one `...`"
        )
    if sum(np.ndim(entry) > 0 for entry in entries) > 1:
        raise InvalidArgument("an index takes at most one array; for more, use gather")
    gap = gaps[0] if gaps else len(entries)
    return [*entries[:gap], *[slice(None)] * (rank - used), *entries[gap + 1 :]]


def _steps(stretch: slice, extent: int) -> range:
    require_no_bools("a slice", [stretch.start, stretch.stop, stretch.step])
    try:
        return range(extent)[stretch]
    except (TypeError, ValueError) as error:
        raise InvalidArgument(str(error)) from None


def _positions(entry: Any, extent: int) -> list[int]:
    indices = np.asarray(entry).ravel()
    if holds_bools(entry):
        raise InvalidArgument("an index takes integers, not bools; for a mask, use ops.where")
    if indices.size and indices.dtype.kind not in "iu":
        raise InvalidArgument(f"an index takes integers, not {indices.dtype}; for a mask, use ops.where")
    for index in indices[(indices < -extent) | (indices >= extent)]:
        raise IndexOutOfRange(f"index {index} does not lie within an extent of {extent}")
    return [int(index) % extent for index in indices]
