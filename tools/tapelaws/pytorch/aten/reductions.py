"""Sums, extremes, scans and sorting."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tapelaws import ops
from tapelaws.ops import Tensor
from tapelaws.pytorch.aten.rules import RULES, reads

Axes: TypeAlias = int | Sequence[int] | None


def _over_axes(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes=None, keepdim=False: reduce(x, axes)


def _along_an_axis(rule: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch takes a 0-d tensor for a row of one element."""
    return lambda x, *others, **fields: rule(x if x.ndim else x.reshape(1), *others, **fields)


def _safe_softmax(x: Tensor, axis: int, dtype: object = None) -> Tensor:
    """A row that is all masked gives zeros."""
    sees = x.equal(float("-inf")).equal(0).max(axis, keepdims=True)
    return sees.where(sees.where(x, 0).softmax(axis), 0)


def _topk(x: Tensor, k: int, axis: int = -1, largest: bool = True, is_sorted: bool = True) -> Tensor:
    if not is_sorted:
        raise NotImplementedError("sorted=False, which leaves the order open")
    return x.sort(axis, largest).slice(axis, 0, k)


RULES |= {name: _over_axes(getattr(ops, name)) for name in ("sum", "mean", "prod", "max", "min", "logsumexp")}
RULES |= {
    "amax": _over_axes(ops.max),
    "amin": _over_axes(ops.min),
    "any": _over_axes(lambda x, axes: x.where(1, 0).max(axes)),
    "all": _over_axes(lambda x, axes: x.where(1, 0).min(axes)),
    "cumsum": _along_an_axis(ops.cumsum),
    "_softmax": _along_an_axis(lambda x, axis, widens: x.softmax(axis)),
    "_log_softmax": _along_an_axis(lambda x, axis, widens: x.log_softmax(axis)),
    "_safe_softmax": _along_an_axis(_safe_softmax),
    "sort": _along_an_axis(lambda x, dim=-1, descending=False, stable=None: x.sort(dim, descending)),
    "topk": _along_an_axis(_topk),
}


@reads("var")
def _var(x: Tensor, axes: Axes = None, correction: float | None = None, keepdim: bool = False) -> Any:
    correction = 1 if correction is None else correction
    return x.var(axes, correction=int(correction)) if float(correction).is_integer() else NotImplemented


@reads("var_mean")
def _(x: Tensor, axes: Axes = None, **fields: Any) -> Any:
    variance = _var(x, axes, **fields)
    return variance if variance is NotImplemented else [variance, x.mean(axes)]


@reads("cumprod")
@_along_an_axis
def _(x: Tensor, axis: int) -> Tensor:
    """By doubling, as `cumsum` is. PyTorch's gradient is a sum of g y / x, so each 1 stands for a step."""
    x, extent = x * 1 * 1, x.shape[axis]
    for reach in (2**level for level in range(max(extent - 1, 0).bit_length())):
        products = x.slice(axis, reach, extent) * x.slice(axis, 0, extent - reach)
        x = x.slice(axis, 0, reach).concat(products, axis=axis)
    return x * 1 * 1
