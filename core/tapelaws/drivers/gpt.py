"""A small GPT, on any tape whose tensors have the engine's methods."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tapelaws.model.tensors import Array, Shape
from tapelaws.model.training_cases import Settings


def weight_shapes(settings: Settings) -> dict[str, Shape]:
    width, shapes = settings.width, dict[str, Shape]()

    def layer(name: str, outputs: int, *inputs: int) -> None:
        shapes.update({f"{name}.weight": (outputs, *inputs), f"{name}.bias": (outputs,)})

    shapes.update(tokens=(settings.vocab_size, width), positions=(settings.context, width))
    for block in range(settings.layers):
        layer(f"{block}.attention_norm", width)
        for name in ("query", "key", "value", "mix"):
            layer(f"{block}.{name}", width, width)
        layer(f"{block}.mlp_norm", width)
        layer(f"{block}.up", 4 * width, width)
        layer(f"{block}.down", width, 4 * width)
    layer("norm", width)
    layer("head", settings.vocab_size, width)
    return shapes


def random_fractions(seed: int, stream: str, count: int) -> Array:
    """Multiples of 2^-24 from 0 up to 1. They come from SHAKE-128, so no library's generator can change
    them."""
    words = np.frombuffer(hashlib.shake_128(f"{seed} {stream}".encode()).digest(4 * count), "<u4")
    return np.asarray((words >> 8).astype(np.float32) * np.float32(2**-24))


def initial_weights(settings: Settings) -> dict[str, Array]:
    """Matrices are uniform within 1/32 of zero, norms start as the identity, and nothing is rounded."""

    def initial(name: str, shape: Shape) -> Array:
        if len(shape) == 1:
            return np.full(shape, name.endswith(".weight"), np.float32)
        return (random_fractions(settings.seed, name, math.prod(shape)).reshape(shape) - 0.5) / 16

    return {name: initial(name, shape) for name, shape in weight_shapes(settings).items()}


def digest_of(weights: Mapping[str, Array]) -> str:
    """SHA-256 of the weights in name order, as little-endian float32, with one word for every NaN."""
    digest = hashlib.sha256()
    for _, weight in sorted(weights.items()):
        digest.update(np.where(np.isnan(weight), np.nan, weight).astype("<f4").tobytes())
    return digest.hexdigest()


def logits(settings: Settings, tape: Any, parameters: Mapping[str, Any], ids: Array) -> Any:
    """From ids of shape (windows, length), one row of logits for each id."""
    (windows, length), width, heads = ids.shape, settings.width, settings.heads
    w = {name: tape.leaf(parameter) for name, parameter in parameters.items()}
    causal_mask = tape.constant(np.triu(np.full((length, length), -np.inf, np.float32), 1))
    scale = tape.constant(np.array(1 / math.sqrt(width // heads), np.float32))

    def linear(name: str, x: Any) -> Any:
        return x.linear(w[f"{name}.weight"], w[f"{name}.bias"])

    def norm(name: str, x: Any) -> Any:
        return x.layer_norm(w[f"{name}.weight"], w[f"{name}.bias"])

    def by_head(x: Any) -> Any:
        return x.reshape(shape=(windows, length, heads, width // heads)).transpose(axes=(0, 2, 1, 3))

    def attention(block: int, x: Any) -> Any:
        query, key, value = (by_head(linear(f"{block}.{name}", x)) for name in ("query", "key", "value"))
        mixed = ((query * scale).matmul_nt(key) + causal_mask).softmax() @ value
        return linear(f"{block}.mix", mixed.transpose(axes=(0, 2, 1, 3)).reshape(shape=(ids.size, width)))

    x = w["tokens"].index_select(axis=0, indices=ids.ravel()).reshape(shape=(windows, length, width))
    x = (x + w["positions"].slice(axis=0, start=0, stop=length)).reshape(shape=(ids.size, width))
    for block in range(settings.layers):
        x = x + attention(block, norm(f"{block}.attention_norm", x))
        x = x + linear(f"{block}.down", linear(f"{block}.up", norm(f"{block}.mlp_norm", x)).gelu())
    return linear("head", norm("norm", x))
