"""Says which elements of a tensor are wrong, and how."""

from collections.abc import Iterator

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.testing.judging import Comparison

MOST_RUNS = 4
MAP_ROWS, MAP_COLUMNS = 8, 48


def where_wrong(wrong: Array) -> str:
    """The axes along which only some indices have a wrong element."""
    if wrong.all():
        return "all of them"
    others = [tuple(k for k in range(wrong.ndim) if k != axis) for axis in range(wrong.ndim)]
    along = [(axis, np.asarray(wrong.any(other))) for axis, other in enumerate(others)]
    parts = [f"{text} of axis {axis}" for axis, marks in along if (text := _indices(marks))]
    return f"only at {' and '.join(parts)}" if parts else "scattered"


def _indices(marks: Array) -> str:
    """Nothing if they are everywhere, or have no pattern."""
    ends = np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2).tolist()
    if marks.all() or len(ends) > MOST_RUNS:
        places = np.flatnonzero(marks)
        is_periodic = not marks.all() and len(steps := set(np.diff(places).tolist())) == 1
        return f"every index from {places[0]} in steps of {steps.pop()}" if is_periodic else ""
    runs = ", ".join(str(start) if stop == start + 1 else f"{start} to {stop - 1}" for start, stop in ends)
    is_last = len(ends) == 1 and ends[0][1] == len(marks)
    return f"{'index' if marks.sum() == 1 else 'indices'} {runs}{' (the last)' * is_last}"


def map_of(wrong: Array) -> list[str]:
    """The last axis runs across. A mark stands for a block: `#` if half of it is wrong, `+` if any is."""
    rows = wrong.reshape(-1, wrong.shape[-1]) if wrong.ndim else wrong.reshape(1, 1)

    def mark(block: Array) -> str:
        return "#" if 2 * block.sum() >= block.size else "+" if block.any() else "."

    def stretches(extent: int, most: int) -> list[slice]:
        count = min(extent, most)
        return [slice(k * extent // count, (k + 1) * extent // count) for k in range(count)]

    across = stretches(rows.shape[1], MAP_COLUMNS)
    lines = ["".join(mark(rows[down, part]) for part in across) for down in stretches(len(rows), MAP_ROWS)]
    if len(set(lines)) == 1:
        return lines[:1]
    return lines + [f"(a line for about every {len(rows) / MAP_ROWS:.3g} rows)"] * (len(rows) > MAP_ROWS)


def likenesses(mistake: Comparison) -> Iterator[str]:
    """What all the wrong elements have in common."""
    got, expected = mistake.got[mistake.wrong], mistake.expected[mistake.wrong]
    if mistake.is_absent:
        yield "the kernel gives no gradient at all"
    elif not np.isfinite(got).any():
        yield "they are not finite"
    elif not got.any():
        yield "they are zero"
    elif len(got) >= 4 and np.isfinite(got).all() and np.isfinite(expected).all() and expected.all():
        ratios = got / expected
        middle = float(np.median(ratios))
        if np.quantile(abs(ratios - middle), 0.9) <= min(abs(middle - 1), abs(middle)) / 8:
            yield f"they are {middle:.4g} times the right values"
        elif len(got) >= 16 and ((ratios > 0) & (ratios < 1)).all():
            yield "they are all too small in magnitude"
