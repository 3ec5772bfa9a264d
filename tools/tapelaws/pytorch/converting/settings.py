"""What a module holds beside its parameters and buffers. A trace is good only while all that is unchanged."""

import weakref
from dataclasses import dataclass
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np
import torch

from tapelaws.pytorch.memory import storage_key

PLAIN = (bool, int, float, str, type(None))
DEEPEST, LONGEST = 4, 512
"""Beyond these, a change is seen only if it replaces the whole object."""
_OF_EVERY_MODULE = vars(torch.nn.Module()).keys() - {"training", "_forward_hooks", "_forward_pre_hooks"}
Settings: TypeAlias = dict[tuple[Any, ...], Any]
"""By the path of attributes and keys that leads to each."""


@dataclass(frozen=True, eq=False)
class _Same:
    thing: Any
    state: Any = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.thing is self.thing and other.state == self.state


def settings_of(module: Any) -> Settings:
    found: Settings = {}
    opened: set[int] = set()

    def visit(path: tuple[Any, ...], x: Any) -> None:
        if isinstance(x, (*PLAIN, Number, np.generic)):
            found[path] = x if x == x else "nan"
        elif torch.is_tensor(x):
            found[path] = _Same(x, (storage_key(x), x.is_inference() or x._version))
        elif isinstance(x, np.ndarray):
            found[path] = _Same(x, hash(x.tobytes()))
        elif not isinstance(x, weakref.ref):
            if not isinstance(x, tuple | list | dict) or len(x) > LONGEST:
                found[path] = _Same(x)
            if len(path) <= DEEPEST and (isinstance(x, tuple) or id(x) not in opened):
                opened.add(id(x))
                for key, item in _parts_of(x).items():
                    visit((*path, key), item)

    for name, part in module.named_modules():
        found[name,] = _Same(
            part, [x is not None and (x.requires_grad, has_hooks(x)) for x in part._parameters.values()]
        )
        for key, x in vars(part).items():
            if key not in _OF_EVERY_MODULE:
                visit((name, key), x)
    return found


def _parts_of(x: Any) -> dict[Any, Any]:
    if isinstance(x, tuple | list | dict):
        return {} if len(x) > LONGEST else x if isinstance(x, dict) else dict(enumerate(x))
    is_opaque = isinstance(x, torch.nn.Module | type | FunctionType | ModuleType)
    return {} if is_opaque else getattr(x, "__dict__", {})


def has_hooks(parameter: Any) -> bool:
    return bool(parameter._backward_hooks or parameter._post_accumulate_grad_hooks)


def changed_state(before: Settings, after: Settings) -> str | None:
    """The name of a number or a tensor that has been set, if any."""
    for path in {**before, **after}:
        old, new = before.get(path), after.get(path)
        kept = [x.thing if isinstance(x, _Same) else x for x in (old, new)]
        if old != new and any(isinstance(x, Number | np.ndarray | torch.Tensor) for x in kept):
            return ".".join(map(str, path)).lstrip(".")
    return None
