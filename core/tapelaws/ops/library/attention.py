import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import mpmath
import numpy as np

from tapelaws.model.refusals import InvalidArgument, ShapeMismatch
from tapelaws.ops.kit import (
    Array,
    Ball,
    Bounded,
    Choices,
    Drawn,
    Fields,
    Hidden,
    Samples,
    Shape,
    Tensor,
    derived_bound,
    masked_last,
    op,
    picked,
    shapes,
)


def _draw(choices: Choices, q: Shape) -> Drawn:
    batch, heads, queries, width = q
    groups = choices.pick([n for n in (heads or 1, 1, 2, 3) if heads % n == 0])
    keys = choices.extent((batch, heads, max(queries, width))) or int(not choices.corners)
    keys = choices.pick((keys, keys, min(queries, 65) or keys))
    k = (batch, groups, keys, width)
    others: list[Shape] = [k, (*k[:3], choices.pick((width, width, 2, 3)))]
    if choices.one_in(2):
        rows = [1 if choices.one_in(3) else n for n in (batch, heads, queries)]
        columns = keys if choices.between(0, 7) else 1  # A mask that is the same for each key does nothing.
        others.append((*rows, columns)[choices.pick((2, 0, 0, 1)) :])
    return others, picked(choices, {"causal": (None, True), "scale": (None, None, 1.0, 0.3)})


def _shape(q: Shape, k: Shape, v: Shape, mask: Shape = (), *, causal: bool, scale: float | None) -> Shape:
    for operand in (q, k, v):
        shapes.of_rank(operand, 4, 4)
    if (k[0], k[3]) != (q[0], q[3]) or v[:3] != k[:3] or not k[1] or q[1] % k[1]:
        raise ShapeMismatch(
            "q, k and v need shapes [B, H, L, E], [B, G, S, E] and [B, G, S, F], where G divides H, "
            f"not {list(q)}, {list(k)} and {list(v)}"
        )
    if shapes.broadcast(mask, scores := shapes.allowed((*q[:3], k[2]))) != scores:
        raise ShapeMismatch(f"a mask of shape {list(mask)} does not broadcast to {list(scores)}")
    if not math.isfinite(scale or 0):
        raise InvalidArgument(f"the scale must be finite, not {scale}")
    return shapes.allowed((*q[:3], v[3]))


def _with_scale(q: Shape, *_: Shape, scale: float | None, **others: Any) -> Fields:
    return {"scale": 1 / math.sqrt(q[3] or 1) if scale is None else scale}


def _meaning(q: Array, k: Array, v: Array, mask: Any = 0, *, causal: bool, scale: float | None) -> Array:
    y, mask = np.zeros((*q.shape[:3], v.shape[3]), object), np.broadcast_to(mask, (*q.shape[:3], k.shape[2]))
    factor = 1 / mpmath.sqrt(q.shape[3] or 1) if scale is None else scale
    for b, h, i in np.ndindex(q.shape[:3]):
        group, seen = h * k.shape[1] // q.shape[1], range(k.shape[2])[: i + 1 if causal else None]
        weights = [mpmath.exp(np.sum(q[b, h, i] * k[b, group, j]) * factor + mask[b, h, i, j]) for j in seen]
        y[b, h, i] = sum(v[b, group, j] * (weights[j] / sum(weights)) for j in seen)
    return y


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    groups = x.shape[1]
    return x if groups == heads else x.index_select(1, [head * groups // heads for head in range(heads)])


def _attended(scores: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
    queries, keys = scores.shape[2:]
    is_visible = scores.new_tensor(np.tri(queries, keys) if causal else 1)
    scores = scores if mask is None else scores + mask
    scores = is_visible.where(scores, -math.inf) if causal else scores
    if mask is None or not keys:
        return scores.softmax() @ _for_each_head(v, scores.shape[1])
    is_visible = mask.equal(-math.inf).where(0, is_visible)
    sees_a_key = is_visible.max(-1, keepdims=True)
    weights = sees_a_key.where(sees_a_key.where(scores, 0).softmax(), 0)
    return weights @ _for_each_head(v, scores.shape[1])


def _factors(q: Shape, k: Shape, v: Shape, mask: Shape | None = None, **fields: Any) -> dict[str, Any]:
    scores = (*q[:3], k[2])
    stretched = {} if mask is None else dict(enumerate(np.less((1, 1, *mask)[-4:], scores).tolist()))
    return {
        "groups": "one for each head" if k[1] == q[1] else "one" if k[1] == 1 else "several",
        "keys": "as many as queries" if k[2] == q[2] else "more" if k[2] > q[2] else "fewer",
        "v as wide as k": v[3] == k[3],
        **{f"mask stretched on axis {axis}": is_so for axis, is_so in stretched.items()},
    }


def _layers() -> Iterator[Drawn]:
    """Decoding one token or a few, and a whole prompt. A mask is the same for all heads."""
    for width, (queries, keys) in product((32, 64, 80, 128), ((1, 9), (4, 9), (17, 17))):
        operands: list[Shape] = [(2, 2, queries, width), *[(2, 2, keys, width)] * 2]
        yield from ((operands, {"causal": causal}) for causal in (False, True))
        yield [*operands, (2, 1, queries, keys)], {}


def _masked(hidden: Hidden, operands: list[Array], fields: Fields) -> tuple[list[Array], Fields]:
    """With `causal` too, a prefix would hide most rows whole."""
    return masked_last(hidden, operands, {})


def _without_cancelling(position: int, x: Array) -> Array:
    """Small scores, and each key with the sign of its value, so that the terms of a gradient add up."""
    if x.ndim < 4 or position == 3:
        return x
    if position == -1:
        return np.abs(x)
    if position == 0:
        mostly_positive = np.where(np.arange(x.size).reshape(x.shape) % 5 == 3, -abs(x), abs(x))
        return np.asarray(
            np.ldexp(mostly_positive, -(x.shape[3].bit_length() // 2 + 1 + (x.dtype.name == "bfloat16")))
        )
    return np.where(np.arange(x.shape[2])[:, None] % 3 == 1, -abs(x), abs(x))


_SAMPLES = Samples(
    _draw,
    ranks=[4],
    accepts=lambda q, corners: corners,
    in_16_bits=_without_cancelling,
    group="attention",
    spanning=lambda rows, terms, columns: [(1, 1, rows, terms), *[(1, 1, columns, terms)] * 2],
    factors=_factors,
    layers=_layers,
    mask=_masked,
    cases=60,
)


@op(
    samples=_SAMPLES,
    meaning=_meaning,
    shape=_shape,
    explicit_fields=_with_scale,
)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(matmul_nt(q, k) * scale + mask) @ v. Head h of H reads group ⌊h G / H⌋ of the G that k and v
    have. `causal` puts -inf where the key comes after the query. A row whose mask hides every key has weights
    of +0.0. The scale is by default 1 / √E, for rows of q with E elements."""
    factor = _with_scale(q.shape, scale=scale)["scale"]
    return _attended(q.matmul_nt(_for_each_head(k, q.shape[1])) * factor, v, mask, causal)


def _with_two_roots(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, causal: bool, scale: float | None
) -> Tensor:
    """q and k may each be scaled by the root of the scale."""
    factor = _with_scale(q.shape, scale=scale)["scale"]
    root = q.new_tensor(abs(factor)).sqrt()
    return _attended(
        (q * (root if factor > 0 else -root)).matmul_nt(_for_each_head(k, q.shape[1]) * root), v, mask, causal
    )


_derived = derived_bound(attention, _with_two_roots)
attention.is_bound_derived = True


@attention.bound
def _(*operands: Ball, **fields: Any) -> Bounded:
    """A hidden key may still be multiplied by its weight of zero, so one infinity may corrupt everything."""
    (y, vjp), are_finite = _derived(*operands, **fields), all(x.is_bounded.all() for x in operands[:3])
    are_finite &= all((x.is_bounded | (x.high == -np.inf)).all() for x in operands[3:])

    def sent(g: Ball) -> list[Ball | None]:
        return [part and part.only_where(np.asarray(are_finite and g.is_bounded.all())) for part in vjp(g)]

    return y.only_where(np.asarray(are_finite)), sent
