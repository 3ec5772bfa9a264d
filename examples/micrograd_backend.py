"""micrograd's scalar `Value` as a backend: a tensor is a NumPy array of Values.

pip install --no-deps micrograd
tapelaws certify examples/micrograd_backend.py:backend
"""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
from micrograd.engine import Value

from tapelaws.backends import from_ops

wrap = np.frompyfunc(Value, 1, 1)
data = np.frompyfunc(lambda value: value.data, 1, 1)
grad = np.frompyfunc(lambda value: value.grad, 1, 1)


def total(elements: Any) -> Any:
    """Adds by halves, since `Value.backward` recurses once for each link of a chain."""
    half = len(elements) // 2
    return total(elements[:half]) + total(elements[half:]) if half else sum(elements, Value(0.0))


OPS: dict[str, Callable[..., Any]] = {
    "leaf": np.asarray,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": lambda x, exponent: np.power(x, exponent),
    "relu": np.frompyfunc(Value.relu, 1, 1),
    "sum": lambda x, axes, keepdims: np.sum(x, axes, keepdims=keepdims, initial=Value(0.0)),
}


def gradients(forward: Callable[..., list[Any]], leaves: list[Any], cotangents: list[Any]) -> Any:
    """`Value.backward` takes no cotangent, so it starts from the sum of the output times its cotangent."""
    values = [wrap(leaf) for leaf in leaves]
    outputs = forward(*values)
    for output, cotangent in zip(outputs, cotangents, strict=True):
        total(np.ravel(np.multiply(output, cotangent))).backward()
    dtype = leaves[0].dtype  # micrograd computes in Python's floats.
    return [np.asarray(data(y), dtype) for y in outputs], [np.asarray(grad(x), dtype) for x in values]


LIMITS = {"max_elements": 2**14}  # Each element is a Python object.
backend = from_ops(
    "micrograd",
    OPS,
    gradients,
    dtypes=["float32", "float64"],
    features=["seed"],
    limits=LIMITS,
    versions={"micrograd": version("micrograd")},
)
