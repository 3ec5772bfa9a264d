"""Faults that are right in real numbers: the rewrites that compilers and fast libraries make."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapelaws.model.tensors import Array, Shape
from tapelaws.mutants.registry import mutant
from tapelaws.reference.arithmetic import BLOCK, LANES, Arithmetic, block_sum, fold, tree
from tapelaws.reference.elementary import exp, log
from tapelaws.reference.fma import fma
from tapelaws.reference.ops import RULES, cells, layers
from tapelaws.reference.ops.rule import Recorded, Rule, Sent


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


def _with_descending_vjp(rule: Rule) -> Rule:
    class Descending(Arithmetic):
        def matmul(self, a: Array, b: Array) -> Array:
            return super().matmul(a[..., ::-1], b[..., ::-1, :])

    return lambda ar, a, b: (rule(ar, a, b)[0], rule(Descending(ar.profile), a, b)[1])


for _op in ("matmul", "matmul_nt"):
    _fault = f"The VJP of `{_op}` runs through its dots backwards."
    mutant(f"{_op}_vjp_descends", caught_by=f"vjp.{_op}", op=_op, fault=_fault)(
        _with_descending_vjp(RULES[_op])
    )


def _flushed(x: Array) -> Array:
    return np.where(abs(x) < np.finfo(x.dtype).smallest_normal, np.copysign(0, x), x)


def flushing(rule: Rule) -> Callable[..., Recorded]:
    def flushed_rule(*operands: Any, **fields: Any) -> Recorded:
        value, vjp = rule(*operands, **fields)
        return _flushed(value), lambda g: [(position, _flushed(part)) for position, part in vjp(g)]

    return flushed_rule


for _op in ("add", "mul"):
    _fault = f"`{_op}` flushes its subnormal results to zero."
    mutant(f"{_op}_flushes_to_zero", caught_by=f"value.{_op}", op=_op, fault=_fault)(flushing(RULES[_op]))


@mutant("sub_by_negation", caught_by="value.sub", op="sub")
def sub_by_negation(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """a - b is computed as -(b - a), which is -0.0 where they are equal."""
    return -(b - a), cells.sub(ar, a, b)[1]


@mutant("negated_after_sum", caught_by="vjp.sub", op="sub")
def negated_after_sum(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """`sub` sums its gradient first, and negates it afterwards."""
    return a - b, lambda g: [(0, ar.sum_to(g, a.shape)), (1, -ar.sum_to(g, b.shape))]


@mutant("negation_from_zero", caught_by="vjp.negation", op="sub")
def negation_from_zero(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """`sub` negates its gradient as 0 - g, which leaves +0.0 as it is."""
    return a - b, lambda g: [(0, ar.sum_to(g, a.shape)), (1, ar.sum_to(np.asarray(0 - g), b.shape))]


@mutant("square_doubled", caught_by="vjp.mul", op="mul")
def square_doubled(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """`x * x` sends one contribution of 2 g x in place of two."""
    return (a * b, lambda g: [(0, 2 * (g * a))]) if a is b else cells.mul(ar, a, b)


@mutant("relu_by_mask", caught_by="value.relu", op="relu")
def relu_by_mask(ar: Arithmetic, x: Array) -> Recorded:
    """`relu` multiplies by a mask, which gives -0.0 for a negative x."""
    return x * (x > 0), cells.relu(ar, x)[1]


@mutant("mean_by_reciprocal", caught_by="value.mse_loss", op="mse_loss")
def mean_by_reciprocal(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """`mse_loss` multiplies by 1/N in place of dividing by N."""
    d = a - b
    return ar.sum(d * d) * (1 / d.dtype.type(d.size)), layers.mse_loss(ar, a, b)[1]


@mutant("mse_vjp_regrouped", caught_by="vjp.mse_loss", op="mse_loss")
def mse_vjp_regrouped(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    """The VJP of `mse_loss` multiplies 2/N by g first."""
    c = 2 / a.dtype.type((a - b).size)
    return layers.mse_loss(ar, a, b)[0], lambda g: [
        (0, ar.sum_to((c * g) * (a - b), a.shape)),
        (1, ar.sum_to((c * g) * (b - a), b.shape)),
    ]


@mutant("offset_added_back", caught_by="value.cross_entropy", op="cross_entropy")
def offset_added_back(ar: Arithmetic, logits: Array, targets: Sequence[int]) -> Recorded:
    """The log-probabilities are x - (max + log of the sum), which a large offset rounds away."""
    most = logits.max(axis=1, keepdims=True, initial=-np.inf)
    log_p = logits - (most + log(ar.sum(exp(logits - most), [1]))[:, None])
    terms = np.where(np.arange(logits.shape[1]) == np.array(targets)[:, None], -log_p, 0)
    return ar.sum(terms) / logits.dtype.type(len(targets)), layers.cross_entropy(ar, logits, targets)[1]


@mutant("contributions_joined", caught_by="vjp.cross_entropy", op="cross_entropy")
def contributions_joined(ar: Arithmetic, logits: Array, targets: Sequence[int]) -> Recorded:
    """`cross_entropy` adds its two contributions together, and sends one."""
    value, vjp = layers.cross_entropy(ar, logits, targets)

    def joined(g: Array) -> Sent:
        (_, first), (_, second) = vjp(g)
        return [(0, first + second)]

    return value, joined
