"""What the user passed, whichever framework its tensors are of."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import ALL_DTYPES, Array


def is_torch(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_jax(x: Any) -> bool:
    return "jax" in sys.modules and isinstance(x, sys.modules["jax"].Array)


def is_tensor(x: Any) -> bool:
    return is_torch(x) or is_jax(x) or isinstance(x, np.ndarray)


def is_generated(x: Any) -> bool:
    """JAX marks no array, so each of its floating-point arrays takes a gradient."""
    return x.requires_grad if is_torch(x) else is_jax(x) and x.dtype.name in ALL_DTYPES


def as_array(x: Any) -> Array:
    if not is_torch(x):
        return np.asarray(x)
    from tapelaws.pytorch.conversions import to_numpy

    return to_numpy(x)


def flattened(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """What lies in tuples, lists and dicts, each with a path like `[0]['a']`. Keys are sorted, as in JAX."""
    if isinstance(tree, tuple | list | dict):
        for key, branch in sorted(tree.items()) if isinstance(tree, dict) else enumerate(tree):
            yield from flattened(branch, f"{path}[{key!r}]")
    else:
        yield path, tree


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """It visits them in the order of `flattened`."""
    if isinstance(tree, dict):
        return {key: mapped(change, branch) for key, branch in sorted(tree.items())}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))([mapped(change, branch) for branch in tree])
    return change(tree)


def names_of(spec: Callable[..., Any], arguments: Sequence[Any]) -> list[str]:
    """Of the flattened arguments, by the spec's own parameters."""
    try:
        parameters = list(inspect.signature(getattr(spec, "forward", spec)).parameters.values())
    except ValueError:  # PyTorch's built-in functions have no signature.
        parameters = []
    names = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    names += [f"argument {position}" for position in range(len(names), len(arguments))]
    return [name + path for name, x in zip(names, arguments, strict=False) for path, _ in flattened(x)]


def examples_from(inputs: Callable[..., Any], sizes: Mapping[str, Any], seed: int) -> tuple[Any, ...]:
    with _seeded(seed):
        given = inputs(**sizes)
    if isinstance(given, dict):
        raise InvalidArgument("inputs returns a tuple of arguments, which are passed by position, not a dict")
    return tuple(given) if isinstance(given, tuple | list) else (given,)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The global generators, which are then put back as they were."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
            torch.manual_seed(seed)
        yield
