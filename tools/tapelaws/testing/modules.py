"""If the kernel and the spec are both modules, their parameters are generated and checked too."""

import sys
from collections.abc import Callable, Sequence
from typing import Any


def _is_module(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].nn.Module)


def _trained(module: Any) -> dict[str, tuple[str, Any]]:
    """By the name that it has without `torch.compile`."""
    named = module.named_parameters()
    return {name.replace("_orig_mod.", ""): (name, x) for name, x in named if x.requires_grad}


def shared_parameters(kernel: Any, spec: Any) -> dict[str, Any]:
    """The spec's, if the kernel has the same names and shapes."""
    if not (_is_module(kernel) and _is_module(spec)):
        return {}
    mine, others = ({name: x for name, (_, x) in _trained(module).items()} for module in (spec, kernel))
    are_alike = {name: x.shape for name, x in mine.items()} == {name: x.shape for name, x in others.items()}
    return mine if are_alike else {}


def taking_parameters(module: Any, names: Sequence[str]) -> Callable[..., Any]:
    """A function of the module's arguments, and then of those parameters."""
    own = [_trained(module)[name][0] for name in names]

    def function(*arguments: Any) -> Any:
        from torch.func import functional_call

        first = len(arguments) - len(own)
        return functional_call(module, dict(zip(own, arguments[first:], strict=True)), arguments[:first])

    return function
