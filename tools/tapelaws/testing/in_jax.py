"""Runs a kernel in JAX. A failure's script holds the source of `COPIED`, which needs only JAX."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tapelaws.backends.frameworks.arithmetics import jax_arithmetic
from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import Array
from tapelaws.testing.arguments import as_array, is_jax, is_torch

IMPORTS = "import jax\nimport jax.numpy as jnp"


def differentiated(
    kernel: Callable[..., Any], arguments: Sequence[Any], cotangents: Sequence[Any]
) -> tuple[list[Any], list[Any] | None]:
    """The outputs, and the gradients unless the cotangents do not fit. A cotangent is None, or its memory,
    shape, strides and offset."""
    flat, tree = jax.tree.flatten(arguments)
    places = [
        k for k, x in enumerate(flat) if isinstance(x, jax.Array) and jnp.issubdtype(x.dtype, jnp.floating)
    ]

    def function(*leaves: Any) -> Any:
        replaced = dict(zip(places, leaves, strict=True))
        return jax.tree.leaves(kernel(*tree.unflatten([replaced.get(k, x) for k, x in enumerate(flat)])))

    def cotangent(y: Any, g: Any) -> Any:
        if not jnp.issubdtype(y.dtype, jnp.floating):
            return np.zeros(y.shape, jax.dtypes.float0)
        if g is None:
            return jnp.zeros_like(y)
        return jnp.asarray(
            np.lib.stride_tricks.as_strided(g[0][g[3] :], g[1], [8 * n for n in g[2]]), y.dtype
        )

    outputs, vjp = jax.vjp(function, *(jnp.array(flat[k]) for k in places))
    pairs = list(zip(outputs, cotangents, strict=False))
    if len(outputs) != len(cotangents) or any(g is not None and y.shape != g[1] for y, g in pairs):
        return outputs, None
    return outputs, list(vjp([cotangent(y, g) for y, g in pairs]))


def numbers_of(x: Any) -> Any:
    return np.asarray(x).astype(np.float64)


COPIED = (differentiated, numbers_of)


def argument_of(x: Any) -> Any:
    """One that is passed as given. As a NumPy array it takes no gradient."""
    return as_array(x) if is_torch(x) else x


def leaf_like(example: Any, values: Array) -> Any:
    leaf = jax.device_put(values, example.sharding if is_jax(example) else None)
    if leaf.dtype != values.dtype:
        raise Unsupported(f"JAX makes {leaf.dtype} of {values.dtype}: set jax_enable_x64")
    return leaf


def arithmetic(tensors: Sequence[Any], convolves: bool) -> str:
    arrays = [x for x in tensors if is_jax(x)]
    return jax_arithmetic(next(iter(arrays[0].devices())) if arrays else jax.devices()[0])


prepared = nullcontext
