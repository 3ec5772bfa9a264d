"""What several ops' bounds allow of a count, and of a short sum, where each step may round to 16 bits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.tensors import Array

MOST_ADDITIONS_IN_16_BITS = 8
"""Those of a window of 3 by 3. A longer sum gets no more room than that, so one that stalls fails."""


def by_count(x: Ball, count: int) -> Ball:
    """In 16 bits the count or its reciprocal may be rounded first. The count may not overflow."""
    share, storage = x / count, x.precision.storage
    return share.widened(max(storage.unit, storage.floor * count) * share.size) if storage else share


def averaged(x: Ball, axes: Sequence[int], count: int, keepdims: bool = True) -> Ball:
    """A sum over a count. In 16 bits the sum may be rounded too, but it may not overflow either."""
    p = x.precision
    if not p.storage:
        return x.sum(axes, keepdims) / count
    in_float32 = replace(p, model=replace(p.model, stores_each_step=False))
    total = replace(x, precision=in_float32).sum(axes, keepdims).narrowed(replace(p.storage, largest=np.inf))
    return by_count(replace(total, precision=p), count)


def added_in_turn(total: Ball, additions: Array | int) -> Ball:
    """In 16 bits a short sum may be written out, as when a sweep adds what several slices send.

    A kernel may do as its spec does, and PyTorch adds every term of a scatter to the stored total.
    """
    if not (storage := total.precision.storage):
        return total
    allowed = np.clip(additions, 0, None if total.precision.model.is_fused else MOST_ADDITIONS_IN_16_BITS)
    largest = total.mass * (1 + storage.unit) ** allowed
    rounded = total.narrowed(storage, allowed * storage.error_at(largest))
    return total.where(np.asarray(allowed == 0), rounded.only_where(largest <= storage.largest))
