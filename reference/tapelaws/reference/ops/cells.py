"""Ops that work cell by cell."""

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.reference import elementary
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops.rule import Recorded, Sent

# 2 sqrt(2 / pi), and 0.044715 times that.
GELU_LINEAR = float.fromhex("0x1.9884533d43651p+0")
GELU_CUBIC = GELU_LINEAR * 0.044715


def add(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    return a + b, lambda g: [(0, ar.sum_to(g, a.shape)), (1, ar.sum_to(g, b.shape))]


def sub(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    return a - b, lambda g: [(0, ar.sum_to(g, a.shape)), (1, ar.sum_to(-g, b.shape))]


def mul(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    return a * b, lambda g: [(0, ar.sum_to(g * b, a.shape)), (1, ar.sum_to(g * a, b.shape))]


def div(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    y = a / b
    return y, lambda g: [(0, ar.sum_to(g / b, a.shape)), (1, ar.sum_to(-((g / b) * y), b.shape))]


def neg(_: Arithmetic, x: Array) -> Recorded:
    return -x, lambda g: [(0, -g)]


def relu(_: Arithmetic, x: Array) -> Recorded:
    return np.where(x < 0, 0, x), lambda g: [(0, np.where(x <= 0, 0, g))]


def sqrt(_: Arithmetic, x: Array) -> Recorded:
    y = np.sqrt(x)
    return y, lambda g: [(0, g / (y + y))]


def exp(_: Arithmetic, x: Array) -> Recorded:
    y = elementary.exp(x)
    return y, lambda g: [(0, g * y)]


def log(_: Arithmetic, x: Array) -> Recorded:
    return elementary.log(x), lambda g: [(0, g / x)]


def tanh(_: Arithmetic, x: Array) -> Recorded:
    y = elementary.tanh(x)
    return y, lambda g: [(0, g * (1 - y * y))]


def gelu(_: Arithmetic, x: Array) -> Recorded:
    """x (1 + tanh(v / 2)) / 2 is x / (1 + exp(-v)), and in that form nothing cancels."""
    e = elementary.exp(-(x * (GELU_LINEAR + GELU_CUBIC * (x * x))))

    def vjp(g: Array) -> Sent:
        s = 1 / (1 + e)
        w = (e * s) * s
        bend = (w * x) * (GELU_LINEAR + (3 * GELU_CUBIC) * (x * x))
        return [(0, g * (s + np.where(w > 0, bend, 0)))]

    return x / (1 + e), vjp


def power(x: Array, exponent: int) -> Array:
    """By squaring, from the exponent's lowest bit up."""
    result, left = np.ones_like(x), abs(exponent)
    while left:
        if left % 2:
            result = result * x
        x, left = x * x, left // 2
    return 1 / result if exponent < 0 else result


def pow_(_: Arithmetic, x: Array, exponent: int) -> Recorded:
    def vjp(g: Array) -> Sent:
        return [(0, g * (float(exponent) * power(x, exponent - 1)) if exponent else np.zeros_like(g))]

    return power(x, exponent), vjp
