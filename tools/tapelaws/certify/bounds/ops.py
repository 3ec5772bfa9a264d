"""Each op and its VJP on balls. Where frameworks use several formulas, the one that errs most stands for
all."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tapelaws.certify.bounds.balls import ULPS, Ball
from tapelaws.laws.movement import ORIGINS
from tapelaws.model import shapes
from tapelaws.model.tensors import Array
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops import RULES as REFERENCE

Bounded: TypeAlias = tuple[Ball, Callable[[Ball], Sequence[Ball]]]
"""The value, and from a gradient what each operand is sent, before any broadcast is undone."""


def _transposed(x: Ball) -> Ball:
    return x.moved(lambda part: part.mT)


def _zeros(x: Ball) -> Ball:
    return x.precision.given(np.zeros(x.shape))


def _any_share(g: Ball) -> Ball:
    """From none of g to all of it."""
    return g.precision.ball(g.mid / 2, abs(g.mid) / 2 + g.rad, g.mass, g.terms)


def _if_safe(product: Ball, *factors: Ball) -> Ball:
    return product.only_where(product.precision.in_any_grouping(*(abs(factor.mid) for factor in factors)))


def div(a: Ball, b: Ball) -> Bounded:
    """The divisor may be sent -g a / b^2, with its factors in any grouping."""

    def vjp(g: Ball) -> list[Ball]:
        is_safe = a.precision.in_any_grouping(abs(g.mid), abs(a.mid), 1 / abs(b.mid), 1 / abs(b.mid))
        return [g / b, -(g * a / b / b).rounded(1).only_where(is_safe)]

    return a / b, vjp


def relu(x: Ball) -> Bounded:
    """At the kink, any share of g is right. Below it a mask may multiply g, so an infinity may become NaN."""
    on, off = x.mid > x.rad, x.mid < -x.rad
    clipped = x.precision.ball(np.maximum(x.mid, 0), x.rad, x.mass)

    def vjp(g: Ball) -> list[Ball]:
        nothing = _zeros(g).only_where(g.is_bounded)
        return [g.where(on, nothing.where(off, _any_share(g)))]

    return _zeros(x).where(off, clipped).only_where(x.is_bounded), vjp


def sqrt(x: Ball) -> Bounded:
    y = x.root().only_where(x.mid >= x.rad)
    return y, lambda g: [(g / (y * 2)).rounded(2 * ULPS["pow"])]  # The slope may be pow(x, -0.5) / 2.


def exp(x: Ball) -> Bounded:
    y = x.exp()
    return y, lambda g: [(g * y).rounded(4)]  # As 2^(x log2 e), it sends g y ln 2 log2 e.


def log(x: Ball) -> Bounded:
    return x.log(), lambda g: [(g / x).rounded(4)]  # As log2(x) ln 2, it sends g ln 2 / (x ln 2).


def _tanh_slope(y: Ball) -> Ball:
    return (1 - y * y).rounded(4)  # As in `exp`.


def tanh(x: Ball) -> Bounded:
    y = x.tanh()
    return y, lambda g: [g * _tanh_slope(y)]


def gelu(x: Ball) -> Bounded:
    linear, cubic = (x.precision.constant(c).rounded(2) for c in (math.sqrt(2 / math.pi), 0.044715))
    t = (linear * (x + cubic * x.power(3))).tanh()
    inner_slope = linear * (cubic * 3 * x.power(2) + 1)
    slope = (t + 1) * 0.5 + x * _tanh_slope(t) * inner_slope * 0.5
    # Through its steps, x is sent a term for each of its five uses.
    return x * (t + 1) * 0.5, lambda g: [_if_safe(g * slope, g, x, x, x).in_terms(5)]


def pow_(x: Ball, exponent: int) -> Bounded:
    def vjp(g: Ball) -> list[Ball]:
        if exponent == 0:
            return [_zeros(g).only_where(g.is_bounded)]
        slope = x.power(exponent - 1)
        # By repeated squaring, x is sent a term for each product that it takes part in.
        return [_if_safe(g * slope * exponent, g * exponent, slope).in_terms(1 + exponent.bit_length())]

    return x.power(exponent), vjp


def _spread(g: Ball, x: Ball, axes: Sequence[int] | None) -> Ball:
    kept = shapes.reduction(x.shape, axes, keepdims=True)
    return g.moved(lambda part: np.broadcast_to(part.reshape(kept), x.shape))


def sum_(x: Ball, axes: Sequence[int] | None = None, keepdims: bool = False) -> Bounded:
    return x.sum(shapes.reduced_axes(x.mid.ndim, axes), keepdims), lambda g: [_spread(g, x, axes)]


def mean(x: Ball, axes: Sequence[int] | None = None, keepdims: bool = False) -> Bounded:
    count = math.prod(x.shape[axis] for axis in shapes.reduced_axes(x.mid.ndim, axes))
    # Each term may be divided by itself, and underflow.
    value = (sum_(x, axes, keepdims)[0] / count).widened(count * x.precision.floor)
    return value, lambda g: [_spread(g / count, x, axes)]


def _contenders(x: Ball, axes: tuple[int, ...]) -> Array:
    """The cells that a correct evaluation may find to be the greatest."""
    return np.asarray(x.mid + x.rad >= (x.mid - x.rad).max(axes, keepdims=True, initial=-np.inf))


def max_(x: Ball, axes: Sequence[int] | None = None, keepdims: bool = False) -> Bounded:
    gone = shapes.reduced_axes(x.mid.ndim, axes)
    contenders = _contenders(x, gone)
    mid, rad, mass = (
        part.max(gone, keepdims=keepdims) for part in (x.mid, np.where(contenders, x.rad, 0), x.mass)
    )
    alone = contenders.sum(gone, keepdims=True) == 1

    def vjp(g: Ball) -> list[Ball]:
        each = _spread(g.rounded(1), x, axes)
        return [each.where(alone, _any_share(each)).where(contenders, _zeros(x).only_where(each.is_bounded))]

    return x.precision.ball(mid, rad, mass), vjp


def moving(op: str, *operands: Ball, **fields: Any) -> Bounded:
    """Each part of a ball moves as the reference moves cells. Only `index_select` adds anything up."""
    moves = [
        REFERENCE[op](Arithmetic("strict"), *(getattr(x, part) for x in operands), **fields)
        for part in ("mid", "rad", "mass")
    ]
    precision, move_back = operands[0].precision, moves[0][1]

    def vjp(g: Ball) -> list[Ball]:
        parts = zip(*(move_back(part) for part in (g.mid, g.rad, g.mass)), strict=True)
        sent = [Ball(precision, mid, rad, mass, g.terms) for (_, mid), (_, rad), (_, mass) in parts]
        if op != "index_select":
            return sent
        reads = max(np.bincount(fields["indices"], minlength=1)) if fields["indices"] else 1
        # It may be a product with a one-hot matrix, so one lost cell may spoil the others.
        total = replace(sent[0], terms=reads * g.terms).rounded(reads * g.terms)
        return [total.only_where(np.asarray(g.is_bounded.all()))]

    mid, rad, mass = (np.asarray(value) for value, _ in moves)
    return Ball(precision, mid, rad, mass, max(x.terms for x in operands)), vjp


def _row_sums(x: Ball) -> Ball:
    return x.sum([x.mid.ndim - 1])


def _exponentials(x: Ball) -> tuple[Ball, Ball]:
    """z = x - max(x), and exp(z). The shift cancels, so it adds no error but the rounding of z itself."""
    masked = (x.mid == -np.inf) & (x.rad == 0)
    most = x.mid.max(-1, keepdims=True, initial=-np.inf)
    doubt = np.where(masked, 0, x.rad).max(-1, keepdims=True, initial=0)
    z = x.precision.ball(x.mid - most, x.rad + x.precision.unit * 2 * doubt).rounded(1)
    # An online softmax multiplies by a second exponential for each rise of its running maximum.
    rises = math.ceil(math.log2(max(x.shape[-1], 1)))
    e = z.exp().rounded(rises * (2 * ULPS["exp"] + 1)).only_where(np.asarray(x.is_bounded))
    return z, _zeros(x).where(masked & np.isfinite(most), e)


def _through_maximum(sent: Ball, x: Ball) -> Ball:
    """A framework may differentiate the shift too. That sends the maximum the row's sum, which is truly
    zero, as a third term after those through the numerator and the sum."""
    return sent.widened(np.where(_contenders(x, (x.mid.ndim - 1,)), _row_sums(sent).rad, 0)).in_terms(3)


def softmax(x: Ball) -> Bounded:
    e = _exponentials(x)[1]
    y = e / _row_sums(e)
    return y, lambda g: [_through_maximum((y * g - y * _row_sums(g * y)).rounded(4 * ULPS["div"]), x)]


def layer_norm(x: Ball, weight: Ball, bias: Ball, eps: float = shapes.DEFAULT_EPS) -> Bounded:
    def row_means(terms: Ball) -> Ball:
        return _row_sums(terms) / x.shape[-1]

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


def mse_loss(a: Ball, b: Ball) -> Bounded:
    d = a - b
    value, spread = mean(d * d)

    def vjp(g: Ball) -> list[Ball]:
        if d.mid.size == 0:
            return [x.precision.given(np.full(x.shape, np.nan)) for x in (a, b)]
        sent = _if_safe(spread(g)[0] * d * 2, spread(g)[0], d)
        return [sent, -sent]

    return value, vjp


def cross_entropy(logits: Ball, targets: Sequence[int]) -> Bounded:
    z, e = _exponentials(logits)
    at_target = np.arange(logits.shape[1]) == np.array(targets, np.int64)[:, None]
    log_total = _row_sums(e).log()
    value = mean(log_total - z.moved(lambda part: part[at_target][:, None]))[0]

    def vjp(g: Ball) -> list[Ball]:
        # The probabilities may be exp(z - log of the sum).
        y = _zeros(e).where(e.mass == 0, (z - log_total).exp().widened(e.rad))
        return [_through_maximum((y - logits.precision.given(at_target)) * (g / len(targets)), logits)]

    return value, vjp


RULES: Mapping[str, Callable[..., Bounded]] = {
    "add": lambda a, b: (a + b, lambda g: [g, g]),
    "sub": lambda a, b: (a - b, lambda g: [g, -g]),
    "mul": lambda a, b: (a * b, lambda g: [g * b, g * a]),
    "div": div,
    "neg": lambda x: (-x, lambda g: [-g]),
    "relu": relu,
    "sqrt": sqrt,
    "exp": exp,
    "log": log,
    "tanh": tanh,
    "gelu": gelu,
    "pow": pow_,
    "sum": sum_,
    "mean": mean,
    "max": max_,
    "matmul": lambda a, b: (a @ b, lambda g: [g @ _transposed(b), _transposed(a) @ g]),
    "matmul_nt": lambda x, w: (x @ _transposed(w), lambda g: [g @ w, _transposed(g) @ x]),
    **{op: partial(moving, op) for op in ORIGINS},
    "softmax": softmax,
    "layer_norm": layer_norm,
    "mse_loss": mse_loss,
    "cross_entropy": cross_entropy,
}
_EXACT_ARITHMETIC = ("add", "sub", "mul", "neg", "relu", "sum", "max", "matmul", "matmul_nt")
EXACT_OPS = {"leaf", "constant", *_EXACT_ARITHMETIC, *ORIGINS}
"""On integers, these give integers."""
