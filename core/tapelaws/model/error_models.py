"""What a right implementation may do to a number. docs/error-bounds.md derives each figure."""

from dataclasses import dataclass
from functools import lru_cache
from math import inf, pi

import numpy as np

from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.tensors import HALF_DTYPES, Array, Dtype, finfo


@dataclass(frozen=True)
class Narrowing:
    """A rounding to fewer bits than the arithmetic has."""

    unit: float
    floor: float = 0
    """The error among the subnormals."""
    largest: float = inf

    def error_at(self, size: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(self.unit * size, self.floor), size))


@lru_cache
def narrowing_to(dtype: Dtype | None, loss_scale: float = 1) -> Narrowing | None:
    if dtype not in HALF_DTYPES:
        return None
    info = finfo(dtype)
    return Narrowing(float(info.eps) / 2, float(info.smallest_subnormal) / 2 * loss_scale, float(info.max))


@dataclass(frozen=True)
class Arithmetic:
    """How a device departs from IEEE 754. Errors are in units of roundoff, unless they are absolute."""

    name: str
    rounding: float = 1
    """Of one operation. It is 2 where either neighbour may be the result."""
    truncation: float = 0
    """For each term of a matrix product, beside its rounding."""
    float32_operands: Narrowing | None = None
    """Of a matrix product."""
    absolute_log: float = 0
    absolute_tanh: float = 0
    absolute_sin: float = 0
    largest_angle: float = inf


ARITHMETICS = {
    one.name: one
    for one in (
        Arithmetic("ieee"),
        Arithmetic("tensor-core", truncation=2),
        Arithmetic("tf32", truncation=2, float32_operands=Narrowing(2.0**-10, 2.0**-136)),
        Arithmetic(
            "wgsl",
            rounding=2,
            absolute_log=2.0**-21,
            absolute_tanh=1e-5,
            absolute_sin=2.0**-11,
            largest_angle=pi,
        ),
    )
}


def arithmetic_named(name: str) -> Arithmetic:
    if not isinstance(name, str) or name not in ARITHMETICS:
        raise InvalidArgument(no_such("arithmetic", str(name), ARITHMETICS))
    return ARITHMETICS[name]


@dataclass(frozen=True)
class ErrorModel:
    """A device's arithmetic, and where an implementation may round to 16 bits. Sums are never kept in 16."""

    arithmetic: Arithmetic = ARITHMETICS["ieee"]
    stores_each_step: bool = True
    """In a 16-bit dtype, each step of a formula may round to it. Otherwise all of them are in float32."""
    products: Dtype | None = None
    """The 16-bit dtype to which a matrix product may round its operands once more, and its result."""
    is_fused: bool = False
    """As in a fused kernel, a softmax may be exp(x - logsumexp(x)), which rounds a number of the size of x,
    and its shift is not differentiated in 16 bits."""
    loss_scale: float = 1
    """A fused loss may store its gradients, subnormals and all, before it multiplies them by this."""
    sigmas: float = 0
    """Unless it is 0, roundings to 16 bits are taken for random, and a radius is so many deviations."""


DEFAULT_MODEL = ErrorModel()
