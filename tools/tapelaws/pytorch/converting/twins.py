"""Copies of a module that hold other tensors. The user's own module is never run or changed."""

import copy
from collections.abc import Iterator, Mapping
from traceback import walk_tb
from typing import Any

import torch

from tapelaws.model.refusals import Unsupported


def named_tensors(module: Any) -> Iterator[tuple[str, Any]]:
    """Its parameters and buffers. One that is tied comes under each of its names."""
    yield from module.named_parameters(remove_duplicate=False)
    yield from module.named_buffers(remove_duplicate=False)


def twin_of(module: Any, tensors: Mapping[str, Any]) -> Any:
    """`tensors` has one for each name, and the same one for names that are tied."""
    replaced, wrapped = dict[int, Any](), dict[int, Any]()
    for name, own in named_tensors(module):
        x = tensors[name]
        is_parameter = isinstance(own, torch.nn.Parameter)
        replaced[id(own)] = wrapped.setdefault(
            id(x), torch.nn.Parameter(x, own.requires_grad) if is_parameter else x.detach()
        )
    try:
        return copy.deepcopy(module, replaced)
    except (RuntimeError, TypeError) as error:
        raise Unsupported(f"copy.deepcopy cannot copy this {type(module).__name__}: {error}") from None


def where_in(module: Any, error: BaseException) -> str:
    """The innermost part of the module that was running."""
    paths = {id(part): path for path, part in module.named_modules()}
    running = [frame.f_locals.get("self") for frame, _ in walk_tb(error.__traceback__)]
    part = next((one for one in reversed(running) if id(one) in paths), module)
    return f"{paths[id(part)]} ({type(part).__name__})" if part is not module else type(part).__name__
