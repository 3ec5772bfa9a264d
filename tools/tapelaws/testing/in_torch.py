"""Runs a kernel in PyTorch. A failure's script holds the source of `COPIED`, which needs only PyTorch."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tapelaws.backends.frameworks.arithmetics import arithmetic_of
from tapelaws.model.tensors import Array
from tapelaws.pytorch.conversions import from_numpy
from tapelaws.testing.arguments import as_array, is_generated, is_torch

IMPORTS = "import torch\nfrom torch.utils._pytree import tree_leaves, tree_map_only"


def copy_of(x: Any) -> Any:
    """With the same strides. It is no leaf, so it may be overwritten."""
    if 0 not in x.stride():
        return x.new_empty_strided(x.shape, x.stride()).copy_(x)
    if x.requires_grad:
        return x.clone()
    memory = x.as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0)
    return memory.clone().as_strided(x.shape, x.stride(), x.storage_offset())


def differentiated(
    kernel: Callable[..., Any], arguments: Sequence[Any], cotangents: Sequence[Any]
) -> tuple[list[Any], list[Any] | None]:
    """The outputs, and the gradients unless the cotangents do not fit. A cotangent is None, or its memory,
    shape, strides and offset."""
    leaves = [x for x in tree_leaves(arguments) if torch.is_tensor(x) and x.requires_grad]
    with torch.enable_grad():
        returned = tree_leaves(kernel(*tree_map_only(torch.Tensor, copy_of, arguments)))
    outputs = [y for y in returned if y is not None]
    # The backward may overwrite them.
    values = [y.detach().clone() if torch.is_tensor(y) else y for y in outputs]
    pairs = [(y, g) for y, g in zip(outputs, cotangents, strict=False) if g is not None]
    if len(outputs) != len(cotangents) or any(getattr(y, "shape", None) != g[1] for y, g in pairs):
        return values, None
    if not (pairs := [(y, g) for y, g in pairs if y.requires_grad]):
        return values, [None] * len(leaves)
    gs = [torch.tensor(g[0], dtype=y.dtype, device=y.device).as_strided(*g[1:]) for y, g in pairs]
    return values, list(torch.autograd.grad([y for y, _ in pairs], leaves, gs, allow_unused=True))


def numbers_of(x: Any) -> Any:
    return x.detach().cpu().double().numpy()


COPIED = (copy_of, differentiated, numbers_of)


def tensor_of(x: Any) -> Any:
    """For a spec in PyTorch, beside a kernel in JAX."""
    return x if is_torch(x) else from_numpy(as_array(x)).requires_grad_(is_generated(x))


def argument_of(x: Any) -> Any:
    """One that is passed as given."""
    return x


def leaf_like(example: Any, values: Array) -> Any:
    leaf = example.detach().contiguous().clone() if 0 in example.stride() else copy_of(example.detach())
    return leaf.copy_(from_numpy(values)).requires_grad_()


def arithmetic(tensors: Sequence[Any], convolves: bool) -> str:
    devices = [x.device for x in tensors if is_torch(x) and x.device.type != "cpu"]
    return arithmetic_of(devices[0] if devices else "cpu", convolves=convolves)


@contextmanager
def prepared() -> Iterator[None]:
    """Gradients are on. And after a few new shapes, `torch.compile` would silently run in eager mode."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if "torch._dynamo" in sys.modules:
            limits = dict.fromkeys(("cache_size_limit", "accumulated_cache_size_limit"), 2**20)
            stack.enter_context(torch._dynamo.config.patch(**limits))
        yield
