"""Copies of a module that hold other tensors. The user's own module is never run or changed."""

import copy
from collections.abc import Iterator, Mapping
from traceback import walk_tb
from typing import Any

import torch

PLAIN = (bool, int, float, str, type(None))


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
            id(x), torch.nn.Parameter(x, own.requires_grad) if is_parameter else x
        )
    return copy.deepcopy(module, replaced)


def settings_of(module: Any) -> tuple[Any, ...]:
    """What a trace depends on and is quick to read: the mode, each dropout's `p`, what is frozen."""
    found: list[Any] = []
    for part in module.modules():
        found += [x for x in vars(part).values() if type(x) in PLAIN]
        found += [x is not None and x.requires_grad for x in part._parameters.values()]
        found += [id(part), *part._forward_pre_hooks, *part._forward_hooks]
    return tuple(found)


def attributes_of(module: Any) -> dict[str, Any]:
    """Those in which a forward pass could keep a count or a state."""
    return {
        f"{path}.{name}".lstrip("."): x
        for path, part in module.named_modules()
        for name, x in vars(part).items()
        if isinstance(x, int | float | torch.Tensor)
    }


def where_in(module: Any, error: BaseException) -> str:
    """The innermost part of the module that was running."""
    paths = {id(part): path for path, part in module.named_modules()}
    running = [frame.f_locals.get("self") for frame, _ in walk_tb(error.__traceback__)]
    part = next((one for one in reversed(running) if id(one) in paths), module)
    return f"{paths[id(part)]} ({type(part).__name__})" if part is not module else type(part).__name__
