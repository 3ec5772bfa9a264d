"""Faults in sums and products. Most are right in real numbers: rewrites that fast libraries make."""

from collections.abc import Sequence

import numpy as np

from tapelaws.model.tensors import Array, Shape
from tapelaws.mutants.in_one_op import wrong_vjp
from tapelaws.mutants.registry import Evaluation, mutant, right
from tapelaws.ops.library.products import transposed
from tapelaws.reference.arithmetic import BLOCK, LANES, Arithmetic, block_sum, fold, tree
from tapelaws.reference.fma import fma


@mutant("pairwise_sum", caught_by="sum.strict_order")
class PairwiseSum(Arithmetic):
    """A `strict` sum adds pairwise, as NumPy does."""

    def total(self, terms: Array) -> Array:
        return np.asarray(terms.sum(axis=-1)) if self.profile == "strict" else tree(terms)


@mutant("lanes_folded", caught_by="sum.fast_order")
class LanesFolded(Arithmetic):
    """The lanes of a `fast` sum are folded, and not combined by halving."""

    def total(self, terms: Array) -> Array:
        if self.profile == "strict":
            return fold(terms)
        return fold(np.stack([fold(terms[..., lane::LANES]) for lane in range(LANES)], axis=-1))


@mutant("no_blocks", caught_by="sum.fast_order")
class NoBlocks(Arithmetic):
    """The lanes of a `fast` sum run on past the end of a block."""

    def total(self, terms: Array) -> Array:
        return fold(terms) if self.profile == "strict" else block_sum(terms)


@mutant("short_block_dropped", caught_by="edges.sums")
class ShortBlockDropped(Arithmetic):
    """The number of blocks is rounded down, so a long sum loses its tail."""

    def total(self, terms: Array) -> Array:
        return super().total(terms[..., : terms.shape[-1] // BLOCK * BLOCK or None])


@mutant("axis_by_axis", caught_by="value.sum")
class AxisByAxis(Arithmetic):
    """A sum over several axes is a sum of sums."""

    def sum(self, x: Array, axes: Sequence[int] | None = None) -> Array:
        for axis in reversed(range(x.ndim) if axes is None else axes):
            x = super().sum(x, [axis])
        return x


@mutant("equal_shapes_summed", caught_by="vjp.add")
class EqualShapesSummed(Arithmetic):
    """Undoing a broadcast sums even when the shapes are equal, which turns -0.0 into +0.0."""

    def sum_to(self, x: Array, shape: Shape) -> Array:
        return np.asarray(super().sum_to(x, shape) + 0)


@mutant("fused_multiply_add", caught_by="value.matmul")
class FusedMultiplyAdd(Arithmetic):
    """A `strict` product fuses its multiply-adds."""

    def multiply_add(self, a: Array, b: Array, total: Array) -> Array:
        return fma(a, b, total)


@mutant("unfused_multiply_add", caught_by="value.matmul_nt", op="matmul_nt")
class UnfusedMultiplyAdd(Arithmetic):
    """A `fast` `matmul_nt` rounds each product before it adds it."""

    def multiply_add(self, a: Array, b: Array, total: Array) -> Array:
        return np.asarray(total + a * b)


@mutant("split_depth", caught_by="edges.products")
class SplitDepth(Arithmetic):
    """A product sums each 64 of k apart, and then adds the parts."""

    def matmul(self, a: Array, b: Array) -> Array:
        first = super().matmul(a[..., :64], b[..., :64, :])
        return first + self.matmul(a[..., 64:], b[..., 64:, :]) if a.shape[-1] > 64 else first


@mutant("transposed_descends", caught_by="vjp.reads_transpose")
class TransposedDescends(Arithmetic):
    """A product that reads an operand transposed runs through k backwards."""

    def matmul(self, a: Array, b: Array) -> Array:
        in_order = a.flags.c_contiguous and b.flags.c_contiguous
        return super().matmul(a, b) if in_order else super().matmul(a[..., ::-1], b[..., ::-1, :])


class DescendingDots(Arithmetic):
    def matmul(self, a: Array, b: Array) -> Array:
        return super().matmul(a[..., ::-1], b[..., ::-1, :])


def _with_descending_vjp(op: str) -> Evaluation:
    return lambda ar, a, b: (right(op)(ar, a, b)[0], right(op)(DescendingDots(ar.profile), a, b)[1])


for _op in ("matmul", "matmul_nt"):
    _fault = "Its VJP runs through its dots backwards."
    mutant(f"{_op}_vjp_descends", caught_by=f"vjp.{_op}", op=_op, fault=_fault)(_with_descending_vjp(_op))

wrong_vjp(
    "matmul",
    "transpose_forgotten",
    "It reshapes its second operand, where it should transpose it.",
    lambda g, y, a, b: (g @ b.reshape(transposed(b).shape), transposed(a) @ g),
    "calculus.exact",
)


@mutant("broadcast_averaged", caught_by="calculus.exact")
class BroadcastAveraged(Arithmetic):
    """The gradient of a broadcast operand is averaged over its copies."""

    def sum_to(self, x: Array, shape: Shape) -> Array:
        total = super().sum_to(x, shape)
        return np.asarray(total / max(x.size // max(total.size, 1), 1))
