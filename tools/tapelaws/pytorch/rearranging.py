"""One rule for ops that only move elements: PyTorch's own, run on their numbers, says where each goes."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tapelaws.model.tensors import Array
from tapelaws.ops import Tensor
from tapelaws.pytorch.aten.elementwise import scaled
from tapelaws.pytorch.calls import Call

_MOVING = {
    *("index", "_unsafe_index", "take", "masked_select", "roll", "repeat", "im2col", "diag_embed"),
    *("index_fill", "masked_scatter", "diagonal_scatter", "select_scatter"),
    *("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
    *(f"{kind}{rank}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for rank in (1, 2, 3)),
    *(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)),
}
_WRITING = {
    "index_put": "index",
    "index_add": "index_select",
    "index_copy": "index_select",
    "scatter": "gather",
}
"""Each with the op that reads the places that it writes."""
_SOURCES = ("self", "src", "source", "values", "value")


def can_rearrange(call: Call) -> bool:
    return (call.name in _MOVING or call.name in _WRITING) and "reduce" not in call.named


def rearranged(
    call: Call,
    operand: Callable[[Any], Tensor],
    indices: Callable[[Any], Array],
    is_one_number: Callable[[Any], bool],
) -> Tensor:
    named, base = {name: x for name, x in call.named.items() if name != "out"}, operand(call.args[0])
    for name in named.keys() & {"index", "indices", "mask"}:
        named[name] = tree_map_only(torch.Tensor, lambda x: torch.from_numpy(indices(x)), named[name])
    if call.name in _WRITING:
        source = next(named[name] for name in _SOURCES[1:] if name in named)
        where = [named[name] for name in ("dim", "index", "indices") if name in named]
        places = getattr(torch.ops.aten, _WRITING[call.name])(
            torch.arange(base.size).view(base.shape), *where
        )
        if call.name == "index_add" or named.get("accumulate"):
            return _added(base, scaled(operand(source), named.get("alpha", 1)), places)
        if len(places.unique()) < places.numel() and torch.is_tensor(source) and not is_one_number(source):
            raise NotImplementedError("it writes a place twice, and PyTorch does not say which write stays")
    parts = [base.new_full([1], 0)]  # What an op leaves unset is element 0.
    for name in [name for name in _SOURCES if name in named]:
        x, start = named[name], sum(part.size for part in parts)
        if torch.is_tensor(x):
            parts.append(operand(x).reshape(x.numel()))
            named[name] = torch.arange(start, start + x.numel(), dtype=torch.float64).view(x.shape)
        else:
            parts.append(base.new_full([1], x))
            named[name] = start
    origins = call.with_arguments(call.functional, named).long().flatten().tolist()
    return parts[0].concat(*parts[1:], axis=0).index_select(0, origins)


def _added(base: Tensor, terms: Tensor, places: Any) -> Tensor:
    terms = terms if terms.size == places.numel() else terms.broadcast_to(tuple(places.shape))
    return base.reshape(base.size).scatter_add(terms.reshape(terms.size), 0, places.flatten().tolist())
