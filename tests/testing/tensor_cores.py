"""NVIDIA's matrix units, bit by bit, as the models of MMA-Sim and MATLAB-tensor-core describe them."""

from typing import NamedTuple

import numpy as np
from ml_dtypes import finfo


class Unit(NamedTuple):
    block: int
    """How many 16-bit products it adds to the accumulator at once. For TF32 it is half as many."""
    fraction_bits: int
    """How many of each it keeps, below the largest exponent among them."""


UNITS = {"V100": Unit(4, 23), "A100": Unit(8, 24), "H100": Unit(16, 25)}
NO_EXPONENT = -400


def cut(x, exponent):
    """Toward zero, to a multiple of 2^exponent."""
    return np.ldexp(np.trunc(np.ldexp(x, -exponent)), exponent)


def exponent_field(x, dtype):
    return np.where(x == 0, NO_EXPONENT, np.maximum(np.frexp(x)[1] - 1, finfo(dtype).minexp))


def product(a, b, unit):
    """a @ b, in float32. Operands of float32 are cut to TF32."""
    dtype, block = a.dtype, unit.block // (a.itemsize // 2)
    a, b = a.astype(np.float64)[..., None], b.astype(np.float64)[..., None, :, :]
    if dtype == np.float32:
        a, b = (cut(x, exponent_field(x, dtype) - 10) for x in (a, b))
    total = (a[..., :0, :] * b[..., :0, :]).sum(-2, keepdims=True)
    with np.errstate(all="ignore"):
        for start in range(0, a.shape[-2], block):
            x, y = a[..., start : start + block, :], b[..., start : start + block, :]
            of_products = (exponent_field(x, dtype) + exponent_field(y, dtype)).max(-2, keepdims=True)
            last = np.maximum(of_products, exponent_field(total, np.float32)) - unit.fraction_bits
            total = cut(x * y, last).sum(-2, keepdims=True) + cut(total, last)
            total = cut(total, exponent_field(total, np.float32) - 23)
        return total[..., 0, :].astype(np.float32)
