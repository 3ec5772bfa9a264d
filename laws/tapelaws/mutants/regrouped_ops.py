"""Ops that are right, and group each formula as a framework does and not as the reference does."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import Evaluation, right, tape_with
from tapelaws.ops.library.sum import terms_in_each
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.primitives import Recorded, Sent

ROOT, CUBIC = math.sqrt(2 / math.pi), 0.044715


def _sums(x: Array) -> Array:
    return np.asarray(x.sum(-1, keepdims=True))


def _means(x: Array) -> Array:
    return np.asarray(_sums(x) * (1 / x.dtype.type(x.shape[-1])))


def _to_the_maximum(x: Array, sent: Array) -> Array:
    """What differentiating the shift x - max(x) sends."""
    ties = x == x.max(-1, keepdims=True, initial=-np.inf)
    return np.asarray(ties * (-_sums(sent) / _sums(ties.astype(x.dtype))))


def _div_sending(to_divisor: Callable[[Array, Array, Array], Array]) -> Evaluation:
    return lambda ar, a, b: (
        a / b,
        lambda g: [(0, ar.sum_to(g * (1 / b), a.shape)), (1, ar.sum_to(to_divisor(g, a, b), b.shape))],
    )


def _gelu_in_closed_form(_: Arithmetic, x: Array) -> Recorded:
    t = np.tanh(ROOT * (x + CUBIC * (x * x * x)))
    slope = 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * (ROOT * (1 + 3 * CUBIC * (x * x)))
    return 0.5 * x * (1 + t), lambda g: [(0, g * slope)]


def _gelu_through_its_steps(_: Arithmetic, x: Array) -> Recorded:
    t = np.tanh(ROOT * (x + CUBIC * (x * x * x)))

    def vjp(g: Array) -> Sent:
        to_t = g * x * 0.5
        inner = (to_t + to_t * t) * (1 - t) * ROOT
        return [(0, g * (0.5 * (1 + t))), (0, inner), *[(0, inner * CUBIC * x * x)] * 3]

    return x * (0.5 * (1 + t)), vjp


def _pow_by_a_function(ar: Arithmetic, x: Array, exponent: int) -> Recorded:
    if exponent == 0:
        return right("pow")(ar, x, exponent=0)
    return x ** float(exponent), lambda g: [(0, g * x ** float(exponent - 1) * exponent)]


def _mean_by_terms(
    ar: Arithmetic, x: Array, axes: Sequence[int] | None = None, keepdims: bool = False
) -> Recorded:
    share = 1 / x.dtype.type(terms_in_each(x.shape, axes))
    total, spread = right("sum")(ar, np.asarray(x * share), axes=axes, keepdims=keepdims)
    return total, lambda g: spread(np.asarray(g * share))


def _softmax_through_its_steps(_: Arithmetic, x: Array) -> Recorded:
    e = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    total = _sums(e)

    def vjp(g: Array) -> Sent:
        through_e, through_total = g / total * e, -_sums(g * e / (total * total)) * e
        return [(0, through_e), (0, through_total), (0, _to_the_maximum(x, through_e + through_total))]

    return e * (1 / total), vjp


def _layer_norm_as_one_affine_map(
    ar: Arithmetic, x: Array, weight: Array, bias: Array, eps: float = 1e-5
) -> Recorded:
    """As PyTorch's kernels have it, in x and not in x less its mean."""
    mean = _means(x)
    scale = 1 / np.sqrt(_means((x - mean) ** 2) + eps)

    def vjp(g: Array) -> Sent:
        h = g * weight
        slope = (_means(h) * mean - _means(h * x)) * scale * scale * scale
        to_x = scale * h + slope * x + (-slope * mean - _means(h) * scale)
        to_weight = ar.sum_to(g * (x * scale - mean * scale), weight.shape)
        return [(0, to_x), (1, to_weight), (2, ar.sum_to(g, bias.shape))]

    return x * (scale * weight) + (bias - mean * scale * weight), vjp


def _layer_norm_through_its_steps(
    ar: Arithmetic, x: Array, weight: Array, bias: Array, eps: float = 1e-5
) -> Recorded:
    centered = x - _means(x)
    variance = _means(centered * centered) + eps

    def vjp(g: Array) -> Sent:
        h = g * weight
        to_centered = h * variance**-0.5 - _means(h * centered) * variance**-1.5 * centered
        to_weight = ar.sum_to(g * (centered * variance**-0.5), weight.shape)
        to_mean = np.broadcast_to(-_means(to_centered), x.shape)
        return [(0, to_centered), (0, to_mean), (1, to_weight), (2, ar.sum_to(g, bias.shape))]

    return centered * variance**-0.5 * weight + bias, vjp


def _mse_through_its_steps(ar: Arithmetic, a: Array, b: Array) -> Recorded:
    d = np.asarray(a - b)
    value, spread = _mean_by_terms(ar, np.asarray(d * d))

    def vjp(g: Array) -> Sent:
        [(_, each)] = spread(g)
        return [(0, ar.sum_to(each * d + d * each, a.shape)), (1, ar.sum_to(-(each * d + d * each), b.shape))]

    return value, vjp


def _cross_entropy_through_its_steps(
    ar: Arithmetic, logits: Array, targets: Sequence[int], **options: Any
) -> Recorded:
    if options:
        return right("cross_entropy")(ar, logits, targets=targets, **options)
    at_target = np.arange(logits.shape[1]) == np.array(targets, np.int64)[:, None]
    z = logits - logits.max(-1, keepdims=True, initial=-np.inf)
    total = _sums(np.exp(z))
    value, spread = _mean_by_terms(ar, np.log(total) - z[at_target][:, None])

    def vjp(g: Array) -> Sent:
        [(_, each)] = spread(g)
        through_total, through_target = each / total * np.exp(z), np.where(at_target, -each, 0)
        through_shift = _to_the_maximum(logits, through_total + through_target)
        return [(0, through_total), (0, through_target), (0, through_shift)]

    return value, vjp


def _bce_through_logaddexp(_: Arithmetic, x: Array, t: Array) -> Recorded:
    """The slope of y = softplus(x) is exp(x - y)."""
    of_ones, of_zeros = np.logaddexp(0, -x), np.logaddexp(0, x)
    slope = (1 - t) * np.exp(x - of_zeros) - t * np.exp(-x - of_ones)
    value = np.asarray((t * of_ones + (1 - t) * of_zeros).sum() / x.size)
    return value, lambda g: [(0, g / x.size * slope), (1, g / x.size * (of_ones - of_zeros))]


_IN_PYTORCH: dict[str, Evaluation] = {
    "div": _div_sending(lambda g, a, b: -g * (a / b / b)),
    "sqrt": lambda _, x: (np.sqrt(x), lambda g: [(0, g / (2 * np.sqrt(x)))]),
    "gelu": _gelu_in_closed_form,
    "pow": _pow_by_a_function,
    "layer_norm": _layer_norm_as_one_affine_map,
}
_IN_JAX: dict[str, Evaluation] = {
    "div": _div_sending(lambda g, a, b: -(g * (1 / (b * b))) * a),
    "sqrt": lambda _, x: (np.sqrt(x), lambda g: [(0, g * (0.5 / np.sqrt(x)))]),
    "tanh": lambda _, x: (np.tanh(x), lambda g: [(0, (g + g * np.tanh(x)) * (1 - np.tanh(x)))]),
    "gelu": _gelu_through_its_steps,
    "mean": _mean_by_terms,
    "softmax": _softmax_through_its_steps,
    "layer_norm": _layer_norm_through_its_steps,
    "mse_loss": _mse_through_its_steps,
    "cross_entropy": _cross_entropy_through_its_steps,
    "bce_with_logits": _bce_through_logaddexp,
}
_IN_MLX: dict[str, Evaluation] = {
    "div": _div_sending(lambda g, a, b: -(g * a) / (b * b)),
    "relu": lambda _, x: (np.maximum(x, 0), lambda g: [(0, g * (x > 0))]),
    "sqrt": lambda _, x: (np.sqrt(x), lambda g: [(0, 0.5 * g * (1 / np.sqrt(x)))]),
    "exp": lambda _, x: (np.exp2(x * math.log2(math.e)), lambda g: [(0, g * np.exp(x))]),
    "log": lambda _, x: (np.log2(x) * math.log(2), lambda g: [(0, g * (1 / x))]),
    "gelu": _gelu_through_its_steps,
    "pow": _pow_by_a_function,
    "mse_loss": _mse_through_its_steps,
}


AS_PYTORCH, AS_JAX, AS_MLX = map(tape_with, (_IN_PYTORCH, _IN_JAX, _IN_MLX))
