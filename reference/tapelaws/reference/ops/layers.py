"""Ops on whole rows, and the losses."""

from collections.abc import Sequence

import numpy as np

from tapelaws.model import shapes
from tapelaws.model.tensors import Array
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.elementary import exp, log
from tapelaws.reference.ops.rule import Recorded, Sent


def row_sums(ar: Arithmetic, x: Array) -> Array:
    """Empty rows need no sums, and there may be more of them than memory could hold sums for."""
    return ar.sum(x, [x.ndim - 1])[..., None] if x.size else x


def shifted(x: Array) -> Array:
    """Each row less its maximum, so that no exponential overflows."""
    return np.asarray(x - x.max(axis=-1, keepdims=True)) if x.size else x


def softmax(ar: Arithmetic, x: Array) -> Recorded:
    e = exp(shifted(x))
    y = e / row_sums(ar, e)
    return y, lambda g: [(0, y * (g - row_sums(ar, g * y)))]


def layer_norm(
    ar: Arithmetic, x: Array, weight: Array, bias: Array, eps: float = shapes.DEFAULT_EPS
) -> Recorded:
    def row_means(terms: Array) -> Array:
        return np.asarray(row_sums(ar, terms) / x.dtype.type(x.shape[-1]))

    centered = x - row_means(x)
    scale = 1 / np.sqrt(row_means(centered * centered) + x.dtype.type(eps))
    normal = centered * scale

    def vjp(g: Array) -> Sent:
        to_normal = g * weight
        to_x = ((to_normal - row_means(to_normal)) - normal * row_means(to_normal * normal)) * scale
        return [(0, to_x), (1, ar.sum_to(g * normal, weight.shape)), (2, ar.sum_to(g, bias.shape))]

    return normal * weight + bias, vjp


def mse_loss(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    difference = a - b
    opposite = b - a  # Not the negation: where a equals b, both are +0.0.
    count = a.dtype.type(difference.size)
    two_over_count = a.dtype.type(2 / np.float64(difference.size))
    return ar.sum(difference * difference) / count, lambda g: [
        (0, ar.sum_to((two_over_count * difference) * g, a.shape)),
        (1, ar.sum_to((two_over_count * opposite) * g, b.shape)),
    ]


def log_probabilities(ar: Arithmetic, logits: Array) -> Array:
    z = shifted(logits)
    return np.asarray(z - log(row_sums(ar, exp(z))))


def cross_entropy(ar: Arithmetic, logits: Array, targets: Sequence[int]) -> Recorded:
    rows, classes = logits.shape
    count = logits.dtype.type(rows)
    log_p = log_probabilities(ar, logits)
    at_target = np.zeros(logits.shape, bool)
    at_target[range(rows), list(targets)] = True

    def vjp(g: Array) -> Sent:
        """The logits are sent two contributions: through the targets, and through the rows' sums."""
        to_target = -(g / count)
        # A row's sum takes in the zeros off its target, which turn -0.0 into +0.0.
        row_sum = to_target if classes == 1 else to_target + 0
        return [(0, np.where(at_target, to_target, 0)), (0, -(exp(log_p) * row_sum))]

    return ar.sum(np.where(at_target, -log_p, 0)) / count, vjp
