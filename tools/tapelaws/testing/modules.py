"""If the kernel and the spec are both modules, their parameters are generated and checked too."""

import sys
from collections.abc import Callable, Sequence
from typing import Any


def _is_module(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].nn.Module)


def _trained(module: Any) -> dict[str, Any]:
    return {name: x for name, x in module.named_parameters() if x.requires_grad}


def shared_parameters(kernel: Any, spec: Any) -> dict[str, tuple[str, Any]]:
    """For each parameter of the spec, the kernel's name for it, and the spec's tensor.

    They are matched by name, as it is without `torch.compile`; or else in order, if their values are equal.
    """
    if not (_is_module(kernel) and _is_module(spec)):
        return {}
    mine, others = _trained(spec), _trained(kernel)
    by_name = {name.replace("_orig_mod.", ""): name for name in others}
    if by_name.keys() == mine.keys() and all(
        others[by_name[name]].shape == x.shape for name, x in mine.items()
    ):
        return {name: (by_name[name], x) for name, x in mine.items()}
    pairs = list(zip(mine.items(), others.items(), strict=False))
    are_equal = len(mine) == len(others) and all(x.equal(y.to(x)) for (_, x), (_, y) in pairs)
    return {name: (other, x) for (name, x), (other, _) in pairs} if are_equal else {}


def taking_parameters(module: Any, names: Sequence[str]) -> Callable[..., Any]:
    """A function of the module's arguments, and then of those parameters."""

    def function(*arguments: Any) -> Any:
        from torch.func import functional_call

        first = len(arguments) - len(names)
        return functional_call(module, dict(zip(names, arguments[first:], strict=True)), arguments[:first])

    return function if names else module
