"""One rule for all ops that only rearrange elements: PyTorch's own op says where each comes from."""

from collections.abc import Callable
from typing import Any

import torch

from tapelaws.model.tensors import Array
from tapelaws.ops import Tensor
from tapelaws.pytorch.aten.movement import REARRANGING
from tapelaws.pytorch.calls import Call

_SOURCES = ("self", "src", "source", "values", "value")
_ADDING = ("index_add", "index_put")


def can_rearrange(call: Call) -> bool:
    return (call.name in REARRANGING or call.name in _ADDING) and "reduce" not in call.named


def rearranged(call: Call, operand: Callable[[Any], Tensor], indices: Callable[[Any], Array]) -> Tensor:
    first = operand(call.args[0])
    if call.name == "index_add" or call.named.get("accumulate"):
        return _added(call, first, operand, indices)
    parts, numbered = [first.new_full([1], 0)], dict(call.named)  # What an op leaves unset is element 0.
    for name, x in call.named.items():
        start = sum(part.size for part in parts)
        if name in _SOURCES and torch.is_tensor(x):
            parts.append(operand(x).reshape(x.numel()))
            numbered[name] = torch.arange(start, start + x.numel(), dtype=torch.float64).view(x.shape)
        elif name in _SOURCES:
            parts.append(first.new_full([1], x))
            numbered[name] = start
        elif name in ("index", "indices", "mask"):
            numbered[name] = _on_the_host(x, indices)
    numbered.pop("out", None)
    sources = call.with_arguments(call.functional, numbered).long().flatten().tolist()
    return parts[0].concat(*parts[1:], axis=0).index_select(0, sources)


def _on_the_host(index: Any, indices: Callable[[Any], Array]) -> Any:
    if isinstance(index, list | tuple):
        return [one if one is None else _on_the_host(one, indices) for one in index]
    return torch.from_numpy(indices(index))


def _added(
    call: Call, base: Tensor, operand: Callable[[Any], Tensor], indices: Callable[[Any], Array]
) -> Tensor:
    """The read that matches the write says where each element of the source lands."""
    numbers = torch.arange(base.size).view(base.shape)
    if call.name == "index_add":
        _, axis, index, source = call.args
        targets = numbers.index_select(axis, _on_the_host(index, indices))
    else:
        _, index, source = call.args[:3]
        targets = torch.ops.aten.index(numbers, _on_the_host(index, indices))
    terms, alpha = operand(source), call.named.get("alpha", 1)
    terms = terms if terms.size == targets.numel() else terms.broadcast_to(tuple(targets.shape))
    terms = terms if alpha == 1 else terms * alpha
    return base.reshape(base.size).scatter_add(terms.reshape(terms.size), 0, targets.flatten().tolist())
