"""Arithmetic, activations, comparisons and logic."""

import math
import operator
from typing import Any

from tapelaws import ops
from tapelaws.model import shapes
from tapelaws.ops import Tensor
from tapelaws.pytorch.aten.rules import RULES, reads

_SAME_NAMES = (
    *("neg", "mul", "abs", "sign", "reciprocal", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p"),
    *("sin", "cos", "tanh", "erf", "sigmoid", "silu", "relu", "maximum", "minimum", "where"),
)
RULES |= {name: getattr(ops, name) for name in _SAME_NAMES}
RULES |= {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
RULES |= {
    "sgn": ops.sign,
    "max.other": ops.maximum,
    "min.other": ops.minimum,
    "exp2": lambda x: (x * math.log(2)).exp(),
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "tan": lambda x: x.sin() / x.cos(),
    "sinh": lambda x: (x.expm1() - (-x).expm1()) / 2,
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "erfc": lambda x: 1 - x.erf(),
    "xlogy": lambda x, y: (
        x * ops.where(ops.equal(x, 0), ops.where(ops.less(0, y), y, 1), y).log()
        if isinstance(x, Tensor) and isinstance(y, Tensor)
        else NotImplemented
    ),
    "gelu": lambda x, approximate="none": x.gelu() if approximate == "tanh" else x.gelu_erf(),
    "leaky_relu": lambda x, slope=0.01: x.leaky_relu(slope),
    "log_sigmoid_forward": lambda x: -(-x).softplus(),
    "hardtanh": lambda x, low=-1, high=1: x.clamp(low, high),
    "masked_fill": lambda x, mask, value: mask.where(value, x),
    "eq": lambda a, b: a <= math.inf if a is b else a.equal(b),
    "ne": lambda a, b: (a <= math.inf if a is b else a.equal(b)).equal(0),
    "isnan": lambda x: (x <= math.inf).equal(0),  # An inexact x is not surely equal to itself.
    "logical_not": lambda x: x.equal(0),
    "logical_and": lambda a, b: a.where(b.where(1, 0), 0),
    "logical_or": lambda a, b: a.where(1, b.where(1, 0)),
    "logical_xor": lambda a, b: a.where(b.equal(0), b.where(1, 0)),
}


def scaled(x: Any, factor: float) -> Any:
    """A factor of 1 is no step, and so rounds nothing."""
    return x if factor == 1 else x * factor


@reads("add")
def plus_scaled(a: Tensor, b: Tensor | float, alpha: float = 1) -> Any:
    """PyTorch scales each element of b's gradient before it undoes the broadcast."""
    if alpha != 1 and isinstance(b, Tensor):
        b = b.broadcast_to(shapes.broadcast(a.shape, b.shape))
    return a + scaled(b, alpha)


@reads("sub")
def _(a: Tensor, b: Tensor | float, alpha: float = 1) -> Any:
    return a - b if alpha == 1 else plus_scaled(a, b, -alpha)


@reads("rsub")
def _(a: Tensor, b: Tensor | float, alpha: float = 1) -> Any:
    return b - a if alpha == 1 else plus_scaled(a.new_tensor(b), a, -alpha)


@reads("div")
def _(a: Tensor, b: Tensor | float, rounding_mode: str | None = None) -> Any:
    return a / b if rounding_mode is None else NotImplemented


@reads("pow")
def _(base: Tensor | float, exponent: Tensor | float) -> Any:
    if isinstance(exponent, Tensor):
        return ops.power(base, exponent)
    if abs(exponent) == 0.5:
        return ops.sqrt(base) if exponent > 0 else ops.rsqrt(base)
    return base ** (int(exponent) if float(exponent).is_integer() else exponent)


@reads("clamp", "clamp_min")
def _clamp(x: Tensor, low: Tensor | float | None = None, high: Tensor | float | None = None) -> Tensor:
    if not isinstance(low, Tensor) and not isinstance(high, Tensor):
        return x.clamp(low, high)
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


@reads("clamp_max")
def _(x: Tensor, high: Tensor | float) -> Tensor:
    return _clamp(x, None, high)


@reads("softplus")
def _(x: Tensor, beta: float = 1, threshold: float = 20) -> Any:
    steep = scaled(x, beta)
    return (steep > threshold).where(x, scaled(steep.softplus(), 1 / beta))


@reads("elu")
def _(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return scaled(x.elu(alpha) if input_scale == 1 else (x > 0).where(x, (x * input_scale).elu(alpha)), scale)
