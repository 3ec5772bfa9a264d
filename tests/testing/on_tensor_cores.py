"""Kernels whose products run on the bit-level model of tensor cores."""

from functools import partial

import torch
from torch.autograd import Function

from tapelaws.pytorch.conversions import from_numpy, to_numpy
from testing import tensor_cores
from testing.fused_kernels import Attention


def dot(a, b, dtype, unit):
    return from_numpy(tensor_cores.product(to_numpy(a.to(dtype)), to_numpy(b.to(dtype)), unit))


class Matmul(Function):
    @staticmethod
    def forward(ctx, a, b, unit):
        ctx.kept = a, b, partial(dot, dtype=a.dtype, unit=unit)
        return dot(a, b, a.dtype, unit).to(a.dtype)

    @staticmethod
    def backward(ctx, g):
        a, b, times = ctx.kept
        return times(g, b.mT).to(g.dtype), times(a.mT, g).to(g.dtype), None


def matmul(unit):
    return lambda a, b: Matmul.apply(a, b, unit)


def flash_attention(unit):
    return lambda q, k, v: Attention.apply(q, k, v, "flash", partial(dot, dtype=q.dtype, unit=unit))


def matmul_inputs(dtype, device="cpu"):
    def inputs(rows, terms, columns):
        return [
            torch.randn(shape).to(device, dtype).requires_grad_()
            for shape in ((rows, terms), (terms, columns))
        ]

    return inputs


MATMUL_SIZES = {"rows": range(1, 40), "terms": range(1, 1100), "columns": range(1, 40)}
