"""Faults in reductions, losses, and the ops on whole rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.in_one_op import altered, wrong_value, wrong_vjp
from tapelaws.mutants.registry import mutant, right
from tapelaws.ops import Tensor
from tapelaws.ops.library.sum import spread, terms_in_each
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.primitives import Recorded


def row_sums(x: Tensor) -> Tensor:
    return x.sum(-1, keepdims=True)


def shifted_exp(x: Tensor) -> Tensor:
    return (x - x.max(-1, keepdims=True)).exp()


def log_softmax_with_its_offset(x: Tensor) -> Tensor:
    return x - (x.max(-1, keepdims=True) + row_sums(shifted_exp(x)).log())


def offset_added_back(logits: Tensor, targets: Sequence[int]) -> Tensor:
    at_targets = logits.new_tensor(np.arange(logits.shape[1]) == np.array(targets)[:, None])
    return at_targets.where(-log_softmax_with_its_offset(logits), 0).sum() / len(targets)


def variance_in_one_pass(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    mean, squares = (terms.mean(-1, keepdims=True) for terms in (x, x * x))
    return (x - mean) * (1 / (squares - mean * mean + eps).sqrt()) * weight + bias


def _mse_vjp_regrouped(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    scaled = (2 / g.new_tensor((a - b).size)) * g
    return scaled * (a - b), scaled * (b - a)


def all_to_each_tie(g: Tensor, y: Tensor, x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    return x.equal(x).where(x.equal(spread(y, x.shape, axes)), 1).where(spread(g, x.shape, axes), 0)


def _divided_by_all(g: Tensor, y: Tensor, x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    return spread(g / x.size, x.shape, axes)


def _divided_first(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    return (x / terms_in_each(x.shape, axes)).sum(axes, keepdims)


wrong_value("mean", "mean_divides_first", "It divides each term, and then sums.", _divided_first)
wrong_value("max", "max_skips_nan", "It skips a NaN.", lambda x, **at: x.equal(x).where(x, -np.inf).max(**at))
wrong_value("max", "max_starts_at_zero", "It is never below zero.", lambda x, **at: x.max(**at).relu())
wrong_value("softmax", "softmax_unshifted", "The maximum stays on.", lambda x: x.exp() / row_sums(x.exp()))
wrong_value(
    "softmax",
    "attention_by_reciprocal",
    "It multiplies by the reciprocal of its sum, which moves some elements by one ulp.",
    lambda x: shifted_exp(x) * (1 / row_sums(shifted_exp(x))),
    "training.one_digest",
)
wrong_value(
    "mse_loss", "mean_by_reciprocal", "It is by 1/N.", lambda a, b: ((a - b) ** 2).sum() * (1 / (a - b).size)
)
wrong_value("cross_entropy", "offset_added_back", "A large maximum rounds the log away.", offset_added_back)
wrong_value("layer_norm", "variance_in_one_pass", "It is mean(x * x) - mean(x)^2.", variance_in_one_pass)

wrong_vjp("mean", "mean_vjp_over_all", "N counts all of x.", _divided_by_all)
wrong_vjp("max", "ties_take_all", "Each element of a tie is sent all of g.", all_to_each_tie)
wrong_vjp("softmax", "softmax_vjp_distributed", "y is inside.", lambda g, y, x: g * y - y * row_sums(g * y))
wrong_vjp(
    "softmax",
    "softmax_vjp_diagonal",
    "Its Jacobian is diagonal.",
    lambda g, y, x: g * y * (1 - y),
    "calculus.smooth",
)
wrong_vjp("mse_loss", "mse_vjp_regrouped", "It multiplies 2/N by g first.", _mse_vjp_regrouped)
mutant("mse_vjp_halved", caught_by="calculus.losses", op="mse_loss", fault="It lacks its factor of 2.")(
    altered("mse_loss", sent=lambda part: part / 2)
)


@mutant("cross_entropy_vjp_summed", caught_by="calculus.losses", op="cross_entropy")
def cross_entropy_vjp_summed(ar: Arithmetic, logits: Array, **fields: Any) -> Recorded:
    """The VJP of `cross_entropy` is that of the sum over rows, not of the mean."""
    value, vjp = right("cross_entropy")(ar, logits, **fields)
    return value, lambda g: vjp(g * len(logits))


@mutant("contributions_joined", caught_by="vjp.cross_entropy", op="cross_entropy")
def contributions_joined(ar: Arithmetic, logits: Array, **fields: Any) -> Recorded:
    """`cross_entropy` adds its two contributions together, and sends one."""
    value, vjp = right("cross_entropy")(ar, logits, **fields)
    return value, lambda g: [(0, np.add(*(part for _, part in vjp(g))))]


@mutant("sum_vjp_tiled", caught_by="vjp.sum", op="sum")
def sum_vjp_tiled(ar: Arithmetic, x: Array, **fields: Any) -> Recorded:
    """The VJP of `sum` repeats g as if the summed axes were always the leading ones."""
    return right("sum")(ar, x, **fields)[0], lambda g: [(0, np.resize(g, x.shape))]


@mutant("negative_axes_mirrored", caught_by="sum.axes_wrap", op="sum")
def negative_axes_mirrored(ar: Arithmetic, x: Array, axes: Sequence[int] = (), **fields: bool) -> Recorded:
    """Axis -1 is taken for axis 0, -2 for 1, and so on."""
    return right("sum")(ar, x, axes=sorted({~axis if axis < 0 else axis for axis in axes}), **fields)


@mutant("layer_norm_vjp_default_eps", caught_by="vjp.layer_norm", op="layer_norm")
def layer_norm_vjp_default_eps(ar: Arithmetic, *operands: Array, **fields: float) -> Recorded:
    """The VJP of `layer_norm` uses the default `eps`, whatever was given."""
    return right("layer_norm")(ar, *operands, **fields)[0], right("layer_norm")(ar, *operands)[1]


@mutant("last_rows_dropped", caught_by="edges.rows", op="layer_norm")
def last_rows_dropped(ar: Arithmetic, x: Array, weight: Array, bias: Array, **fields: float) -> Recorded:
    """Past 256 rows, those that do not fill a last block of 16 are missing from the gradient of the bias."""
    value, vjp = right("layer_norm")(ar, x, weight, bias, **fields)
    if (rows := x.size and x.size // bias.size) <= 256:
        return value, vjp
    return value, lambda g: [*vjp(g)[:2], (2, ar.sum(g.reshape(rows, -1)[: rows // 16 * 16], [0]))]
