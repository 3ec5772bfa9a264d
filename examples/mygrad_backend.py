"""mygrad as a backend.

pip install mygrad
tapelaws certify examples/mygrad_backend.py:backend
"""

from collections.abc import Callable
from typing import Any

import mygrad as mg
import numpy as np
from mygrad.nnet import activations, losses

from tapelaws.backends import from_ops


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes, keepdims: function(x, axis=tuple(axes), keepdims=keepdims)


def indexed(x: Any, axis: int, index: Any) -> Any:
    return x[(slice(None),) * (axis % x.ndim) + (index,)]


SAME_NAMES = "add abs sqrt reciprocal exp expm1 log log1p sin cos tanh maximum minimum power matmul"
OPS: dict[str, Callable[..., Any]] = {
    "leaf": mg.Tensor,
    "constant": lambda array: mg.Tensor(array, constant=True),
    **{name: getattr(mg, name) for name in SAME_NAMES.split()},
    **{name: reduction(getattr(mg, name)) for name in ("sum", "mean", "max", "min", "prod")},
    **{name: getattr(activations, name) for name in ("relu", "sigmoid", "softmax")},
    "sub": mg.subtract,
    "mul": mg.multiply,
    "div": mg.divide,
    "neg": mg.negative,
    "log_softmax": activations.logsoftmax,
    "pow": lambda x, exponent: x ** x.dtype.type(exponent),
    "cumsum": lambda x, axis: mg.cumsum(x, axis),
    "reshape": lambda x, shape: mg.reshape(x, tuple(shape)),
    "broadcast_to": lambda x, shape: mg.broadcast_to(x, tuple(shape)),
    "transpose": lambda x, axes: mg.transpose(x, tuple(axes)),
    "concat": lambda *parts, axis: mg.concatenate(parts, axis),
    "slice": lambda x, axis, start, stop, step: indexed(x, axis, slice(start, stop, step)),
    "index_select": lambda x, axis, indices: indexed(x, axis, np.array(indices, int)),
    "cross_entropy": lambda logits, targets: losses.softmax_crossentropy(logits, np.array(targets, int)),
}


def gradients(forward: Callable[..., list[Any]], leaves: list[Any], cotangents: list[Any]) -> Any:
    """`backward` clears the graph, so there can be only one pass."""
    [output], [cotangent] = forward(*leaves), cotangents
    output.backward(cotangent)
    return [output.data], [leaf.grad for leaf in leaves]


backend = from_ops(
    "mygrad",
    OPS,
    gradients,
    dtypes=["float32", "float64"],
    features=["seed"],
    versions={"mygrad": mg.__version__},
)
