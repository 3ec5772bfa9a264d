"""The common views and moves. `memory.py` follows any other view, and `rearranging.py` other moves."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from tapelaws import ops
from tapelaws.model.tensors import Array
from tapelaws.ops import Tensor
from tapelaws.pytorch.aten.rules import RULES, reads

_RESHAPING = ("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "expand")
RULES |= dict.fromkeys((*_RESHAPING, "alias", "clone", "_to_copy"), lambda x, *_: x)
RULES |= {
    "copy": lambda x, source, *_: source,
    "fill": lambda x, value: x.new_tensor(value),
    "zero": lambda x: x.new_tensor(0),
    "permute": lambda x, axes: x.transpose(axes),
    "transpose": lambda x, first, second: x.swapaxes(first, second) if x.ndim else x,
    "t": lambda x: x.T,
    "select": lambda x, axis, index: x.slice(axis, index % x.shape[axis], index % x.shape[axis] + 1),
    "flip": lambda x, axes: x.flip(axes) if axes and x.ndim else x,
    "tril": lambda x, diagonal=0: x.tril(diagonal),
    "triu": lambda x, diagonal=0: x.mT.tril(-diagonal).mT,
    "index_select": lambda x, axis, index: _with_an_axis(x).index_select(axis, index.ravel().tolist()),
}


def _with_an_axis(x: Tensor) -> Tensor:
    """PyTorch indexes a 0-d tensor as if it had one."""
    return x if x.ndim else x.reshape(1)


def _stretch(x: Tensor, axis: int, start: int | None, stop: int | None, step: int) -> dict[str, int]:
    first, last, _ = slice(start, stop).indices(x.shape[axis])
    return {"axis": axis, "start": first, "stop": max(first, last), "step": step}


@reads("slice")
def _(x: Tensor, axis: int = 0, start: int | None = None, stop: int | None = None, step: int = 1) -> Tensor:
    return x.slice(**_stretch(x, axis, start, stop, step))


@reads("slice_scatter")
def _(
    x: Tensor, source: Tensor, axis: int = 0, start: int | None = None, stop: int | None = None, step: int = 1
) -> Tensor:
    return x.slice_scatter(source, **_stretch(x, axis, start, stop, step))


@reads("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
def _split(x: Tensor, sizes: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    extent = x.shape[axis]
    ends = (
        [0, *range(sizes, extent, sizes or 1), extent] if isinstance(sizes, int) else [0, *accumulate(sizes)]
    )
    return [x.slice(axis, start, stop) for start, stop in pairwise(ends)]


@reads("unbind")
def _(x: Tensor, axis: int = 0) -> list[Tensor]:
    return [x.slice(axis, k, k + 1) for k in range(x.shape[axis])]


@reads("cat")
def _(parts: Sequence[Tensor], axis: int = 0) -> Any:
    """A part of shape [0] joins tensors of any rank."""
    kept = [part for part in parts if part.shape != (0,)]
    return ops.concat(*kept, axis=axis) if kept else parts[0]


@reads("constant_pad_nd")
def _(x: Tensor, widths: Sequence[int], value: float = 0) -> Tensor:
    """A negative width cuts."""
    for axis, before, after in zip(range(-1, -x.ndim - 1, -1), widths[::2], widths[1::2], strict=False):
        x = x.pad(axis, max(before, 0), max(after, 0), value=value)
        x = x.slice(axis, max(-before, 0), x.shape[axis] + min(after, 0))
    return x


@reads("embedding")
def _(weight: Tensor, indices: Array, padding: int = -1, by_frequency: bool = False, *_: bool) -> Any:
    if by_frequency:
        raise NotImplementedError("scale_grad_by_freq")
    rows = weight.index_select(0, indices.ravel().tolist())
    is_padding = indices.reshape(-1, 1) == padding
    return ops.where(is_padding, rows.stop_gradient(), rows) if is_padding.any() else rows


@reads("gather")
def _(x: Tensor, axis: int, index: Array, sparse_grad: bool = False) -> Any:
    if not index.size:
        return x.new_full(index.shape, 0)
    return _with_an_axis(x).gather(axis, index.ravel().tolist(), index.shape or (1,))


@reads("scatter_add")
def _(x: Tensor, axis: int, index: Array, source: Tensor) -> Tensor:
    if not index.size:
        return x
    used = _with_an_axis(source)[tuple(map(slice, index.shape))]
    return _with_an_axis(x).scatter_add(used, axis, index.ravel().tolist())
