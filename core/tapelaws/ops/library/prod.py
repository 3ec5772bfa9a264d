from functools import partial
from typing import Any

import numpy as np

from tapelaws.ops.kit import (
    ULPS,
    Array,
    Ball,
    Bounded,
    Integers,
    Tensor,
    derived_bound,
    op,
    reduction,
    shapes,
)
from tapelaws.ops.library.sum import as_rows, in_numpy

MOST_BITS = 28
"""In a sample, the sizes of all factors above 1, or all below, multiply to at most 2 to this power."""
MOST_BITS_IN_FLOAT16 = 10


def _within_range(_: int, x: Array) -> Array:
    bits = np.log2(abs(x[np.isfinite(x) & (x != 0)]).astype(np.float64))
    most = max(bits[bits > 0].sum(), -bits[bits < 0].sum())
    room = MOST_BITS_IN_FLOAT16 if x.dtype == np.float16 else MOST_BITS
    return x if most <= room else np.copysign(abs(x) ** float(room / most), x)


@op(
    samples=reduction().but(domain=_within_range, hazards=["zeros"]),
    meaning=partial(in_numpy, np.prod),
    shape=shapes.reduction,
)
def prod(x: Tensor, *, axes: Integers | None = None, keepdims: bool = False) -> Tensor:
    """A tree of products. While there are n > 1 factors, factor i is multiplied by factor i + ⌊n / 2⌋, and an
    odd last one is kept for later. With no factors it is 1."""
    factors = as_rows(x, axes)
    if not factors.shape[1]:
        factors = factors.pad(1, 0, 1, value=1)
    while half := factors.shape[1] // 2:
        factors = (factors[:, :half] * factors[:, half : 2 * half]).concat(factors[:, 2 * half :], axis=1)
    return factors.reshape(shapes.reduction(x.shape, axes, keepdims))


_by_the_tree = derived_bound(prod)


@prod.bound
def _(x: Ball, axes: Integers | None, keepdims: bool) -> Bounded:
    """Any order has as many roundings as the tree, unless it overflows. The gradient may be g y / x."""
    (y, vjp), p = _by_the_tree(x, axes=axes, keepdims=keepdims), x.precision
    gone, bits = shapes.reduced_axes(x.mid.ndim, axes), np.where(x.mid == 0, 0, np.log2(abs(x.mid)))
    above, below = (np.maximum(sign * bits, 0).sum(gone, keepdims=True) for sign in (1, -1))
    largest, least = (p.storage.largest, p.storage.floor / p.storage.unit) if p.storage else (np.inf, 0)
    is_safe = (above < np.log2(min(p.ceiling, largest))) & (below < -np.log2(max(p.floor, least)))

    def sent(g: Ball) -> list[Any]:
        [part] = vjp(g)
        assert part
        is_still_safe = p.in_any_grouping(abs(g.mid).reshape(above.shape), 2**above, 2**-below)
        as_a_quotient = part.rounded(2 * ULPS["div"] + 1).stored().stored()
        return [as_a_quotient.only_where(np.asarray(is_safe & is_still_safe))]

    return y.only_where(np.reshape(is_safe, y.shape)), sent
