"""Faults that are wrong even in real numbers."""

from collections.abc import Sequence

import numpy as np

from tapelaws.model.tensors import Array, Shape
from tapelaws.mutants.registry import mutant
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops import cells, layers, reductions
from tapelaws.reference.ops.rule import Recorded


@mutant("broadcast_averaged", caught_by="calculus.exact")
class BroadcastAveraged(Arithmetic):
    """The gradient of a broadcast operand is averaged over its copies."""

    def sum_to(self, x: Array, shape: Shape) -> Array:
        total = super().sum_to(x, shape)
        return np.asarray(total / max(x.size // max(total.size, 1), 1))


@mutant("transpose_forgotten", caught_by="calculus.exact", op="matmul")
def transpose_forgotten(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """The VJP of `matmul` reshapes its second operand, where it should transpose it."""
    return ar.matmul(a, b), reductions.matmul(ar, a, b.reshape(b.mT.shape).mT)[1]


@mutant("mse_vjp_halved", caught_by="calculus.losses", op="mse_loss")
def mse_vjp_halved(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """The VJP of `mse_loss` lacks its factor of 2."""
    value, vjp = layers.mse_loss(ar, a, b)
    return value, lambda g: vjp(g / 2)


@mutant("cross_entropy_vjp_summed", caught_by="calculus.losses", op="cross_entropy")
def cross_entropy_vjp_summed(ar: Arithmetic, logits: Array, targets: Sequence[int]) -> Recorded:
    """The VJP of `cross_entropy` is that of the sum over rows, not of the mean."""
    value, vjp = layers.cross_entropy(ar, logits, targets)
    return value, lambda g: vjp(g * len(targets))


@mutant("relu_passes_at_zero", caught_by="vjp.relu", op="relu")
def relu_passes_at_zero(ar: Arithmetic, x: Array) -> Recorded:
    """`relu` lets the gradient through where x is zero."""
    return cells.relu(ar, x)[0], lambda g: [(0, np.where(x < 0, 0, g))]


@mutant("sum_vjp_tiled", caught_by="vjp.sum", op="sum")
def sum_vjp_tiled(
    ar: Arithmetic, x: Array, axes: Sequence[int] | None = None, keepdims: bool = False
) -> Recorded:
    """The VJP of `sum` repeats g as if the summed axes were always the leading ones."""
    return reductions.sum_(ar, x, axes, keepdims)[0], lambda g: [(0, np.resize(g, x.shape))]


@mutant("negative_axes_mirrored", caught_by="sum.axes_wrap", op="sum")
def negative_axes_mirrored(
    ar: Arithmetic, x: Array, axes: Sequence[int] | None = None, keepdims: bool = False
) -> Recorded:
    """Axis -1 is taken for axis 0, -2 for 1, and so on."""
    return reductions.sum_(ar, x, sorted({~axis if axis < 0 else axis for axis in axes or ()}), keepdims)


@mutant("vector_tail_skipped", caught_by="edges.cells", op="mul")
def vector_tail_skipped(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """Past 256 cells, `mul` leaves out those that do not fill a last vector of 16."""
    value, vjp = cells.mul(ar, a, b)
    if value.size > 256:
        value.flat[value.size // 16 * 16 :] = 0
    return value, vjp
