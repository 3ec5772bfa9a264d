"""Faults in `mean`, `max`, and the ops on whole rows."""

from typing import Any

import numpy as np

from tapelaws.model import shapes
from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference import elementary
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops import layers, reductions
from tapelaws.reference.ops.rule import Recorded, Sent


@mutant("mean_divides_first", caught_by="value.mean", op="mean")
def mean_divides_first(ar: Arithmetic, x: Array, **fields: Any) -> Recorded:
    """`mean` divides each term, and then sums."""
    value, vjp = reductions.mean(ar, x, **fields)
    return reductions.sum_(ar, x / (x.size // value.size), **fields)[0] if x.size else value, vjp


@mutant("mean_vjp_over_all", caught_by="vjp.mean", op="mean")
def mean_vjp_over_all(ar: Arithmetic, x: Array, **fields: Any) -> Recorded:
    """The VJP of `mean` divides by the number of all cells, whatever the axes."""
    return reductions.mean(ar, x, **fields)[0], lambda g: reductions.sum_(ar, x, **fields)[1](g / x.size)


@mutant("max_skips_nan", caught_by="value.max", op="max")
def max_skips_nan(ar: Arithmetic, x: Array, **fields: Any) -> Recorded:
    """`max` passes over a NaN."""
    return reductions.max_(ar, np.where(np.isnan(x), -np.inf, x), **fields)


@mutant("max_starts_at_zero", caught_by="value.max", op="max")
def max_starts_at_zero(ar: Arithmetic, x: Array, **fields: Any) -> Recorded:
    """`max` starts from zero, and not from its first term."""
    value, vjp = reductions.max_(ar, x, **fields)
    return np.where(value < 0, 0, value), vjp


@mutant("ties_take_all", caught_by="vjp.max", op="max")
def ties_take_all(ar: Arithmetic, x: Array, **fields: Any) -> Recorded:
    """Each cell that equals the maximum is sent all of g."""
    value, vjp = reductions.max_(ar, x, **fields)
    [(_, shares)], spread = vjp(np.ones_like(value)), reductions.sum_(ar, x, **fields)[1]
    return value, lambda g: [(0, np.where(shares > 0, spread(g)[0][1], 0))]


@mutant("softmax_unshifted", caught_by="value.softmax", op="softmax")
def softmax_unshifted(ar: Arithmetic, x: Array) -> Recorded:
    """`softmax` does not take the maximum off first."""
    e = elementary.exp(x)
    return e / layers.row_sums(ar, e), layers.softmax(ar, x)[1]


@mutant("softmax_vjp_distributed", caught_by="vjp.softmax", op="softmax")
def softmax_vjp_distributed(ar: Arithmetic, x: Array) -> Recorded:
    """`softmax` sends g * y - y * sum(g * y)."""
    y, _ = layers.softmax(ar, x)
    return y, lambda g: [(0, g * y - y * layers.row_sums(ar, g * y))]


@mutant("softmax_vjp_diagonal", caught_by="calculus.smooth", op="softmax")
def softmax_vjp_diagonal(ar: Arithmetic, x: Array) -> Recorded:
    """The VJP of `softmax` keeps only the diagonal of its Jacobian."""
    y, _ = layers.softmax(ar, x)
    return y, lambda g: [(0, g * y * (1 - y))]


@mutant("variance_in_one_pass", caught_by="value.layer_norm", op="layer_norm")
def variance_in_one_pass(
    ar: Arithmetic, x: Array, weight: Array, bias: Array, eps: float = shapes.DEFAULT_EPS
) -> Recorded:
    """The variance is the mean of the squares less the square of the mean."""
    mean, squares = (layers.row_sums(ar, terms) / x.shape[-1] for terms in (x, x * x))
    n = (x - mean) * (1 / np.sqrt(squares - mean * mean + eps))
    return n * weight + bias, layers.layer_norm(ar, x, weight, bias, eps)[1]


@mutant("layer_norm_vjp_default_eps", caught_by="vjp.layer_norm", op="layer_norm")
def layer_norm_vjp_default_eps(
    ar: Arithmetic, x: Array, weight: Array, bias: Array, **fields: Any
) -> Recorded:
    """The VJP of `layer_norm` uses the default `eps`, whatever was given."""
    return layers.layer_norm(ar, x, weight, bias, **fields)[0], layers.layer_norm(ar, x, weight, bias)[1]


@mutant("last_rows_dropped", caught_by="edges.rows", op="layer_norm")
def last_rows_dropped(ar: Arithmetic, x: Array, weight: Array, bias: Array, **fields: Any) -> Recorded:
    """Past 256 rows, those that do not fill a last block of 16 are missing from the gradient of the bias."""
    value, vjp = layers.layer_norm(ar, x, weight, bias, **fields)

    def short(g: Array) -> Sent:
        rows = g.reshape(-1, bias.size)
        kept = rows[: len(rows) // 16 * 16] if len(rows) > 256 else g
        return [*vjp(g)[:2], (2, ar.sum_to(kept, bias.shape))]

    return value, short if x.size else vjp
