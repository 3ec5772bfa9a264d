"""ATen's random ops, written with our draws."""

import math
from collections.abc import Callable
from typing import Any

import torch

from tapelaws.ops import Tensor
from tapelaws.pytorch.calls import Call


def random_result(call: Call, operand: Callable[[Any], Tensor], drawn: Callable[..., Tensor]) -> Any:
    """`drawn` takes the name of a method of `Draws` and its settings, and gives a tensor like the result."""
    named = call.named
    if named.get("generator") is not None:
        raise NotImplementedError("it draws from a generator of PyTorch's")
    if call.name == "bernoulli":
        chance = named.get("p", named["self"] if call.target is None else 0.5)
        if not torch.is_tensor(chance):
            return drawn("bernoulli", chance)
        return (drawn("uniform") < operand(chance)).stop_gradient()
    if call.name == "native_dropout" and named["train"] is not False:
        kept = 1 - named["p"]
        return operand(named["input"]) * drawn("bernoulli", kept) * (1 / kept if kept else 0)
    if call.name in ("rand", "rand_like", "uniform"):
        low, high = named.get("from", 0), named.get("to", 1)
        return drawn("uniform") * (high - low) + low
    if call.name in ("randn", "randn_like") or (call.name == "normal" and call.target is not None):
        radius = ((1 - drawn("uniform")).log() * -2).sqrt()
        return radius * (drawn("uniform") * math.tau).cos() * named.get("std", 1) + named.get("mean", 0)
    raise NotImplementedError("it is random, and we have no generator for it")
