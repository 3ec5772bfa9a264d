from typing import Any

import numpy as np

from tapelaws.ops.kit import Array, Ball, Bounded, Tensor, averaged, op, rows, shapes


def _meaning(x: Array, weight: Array, bias: Array, eps: float) -> Any:
    d = x - x.mean(-1, keepdims=True)
    return d / ((d * d).mean(-1, keepdims=True) + eps) ** 0.5 * weight + bias


def _standardized(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    d = x - x.mean(-1, keepdims=True)
    r = 1 / ((d * d).mean(-1, keepdims=True) + eps).sqrt()
    return d * r, r


@op(
    samples=rows(2, fields={"eps": (*[None] * 5, 1e-3, 0.25, 1e-5, 1e-12, 0.0)}).but(hazards=["variance"]),
    meaning=_meaning,
    shape=shapes.normalized,
    is_fused=True,
)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, *, eps: float = 1e-5) -> Tensor:
    """In each row, n * weight + bias, with d = x - mean(x), r = 1 / √(mean(d * d) + eps) and n = d * r."""
    return _standardized(x, eps)[0] * weight + bias if x.size else x


@layer_norm.derivative
def _(g: Tensor, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> list[Tensor]:
    """((h - mean(h)) - n * mean(h * n)) * r to x, with h = g * weight; then S(g * n), and then S(g)."""
    if not x.size:
        return [g, g, g]
    (n, r), h = _standardized(x, eps), g * weight
    return [((h - h.mean(-1, keepdims=True)) - n * (h * n).mean(-1, keepdims=True)) * r, g * n, g]


@layer_norm.bound
def _(x: Ball, weight: Ball, bias: Ball, eps: float) -> Bounded:
    def row_means(terms: Ball) -> Ball:
        return averaged(terms, [-1], x.shape[-1])

    d = x - row_means(x)
    scale = x.precision.given(1) / (row_means(d * d) + x.precision.constant(eps)).root()
    n = d * scale

    def vjp(g: Ball) -> list[Ball]:
        h = g * weight
        # The scale enters three times through the variance, and the result may be centred once more.
        uncentred = (h - d * (row_means(h * d) * scale * scale)) * scale
        sizes = (abs(factor.mid) for factor in (g, weight, x, x, scale, scale, scale))
        is_safe = np.broadcast_to(x.precision.in_any_grouping(*sizes), x.shape).all(-1, keepdims=True)
        return [(uncentred - row_means(uncentred)).only_where(np.asarray(is_safe)).in_terms(2), g * n, g]

    # It may be x s w + (b - mean s w), which adds two terms to the bias.
    return (n * weight).in_terms(2) + bias, vjp
