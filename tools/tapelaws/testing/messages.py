"""The text of a failure."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tapelaws.model.tensors import ALL_DTYPES, Array, finfo
from tapelaws.testing.arguments import as_array, flattened, is_generated
from tapelaws.testing.cases import Case
from tapelaws.testing.intervals import SIGMAS
from tapelaws.testing.judging import Comparison, Verdict
from tapelaws.testing.patterns import likenesses, map_of, where_wrong

MOST_SHOWN = 16


def in_words(sizes: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in sizes.items())


def failure_lines(name: str, first: Verdict, last: Verdict) -> Iterator[str]:
    """`last` is what `first` shrank to."""
    wrong = [mistake.name for mistake in last.mistakes]
    listed = " and ".join(filter(None, [", ".join(wrong[:-1]), *wrong[-1:]]))
    yield f"{name} is wrong: {last.answer.complaint}" if not wrong else f"{name} is wrong in {listed}"
    if sizes := last.case.recipe.sizes:
        was = first.case.recipe.sizes
        yield f"  sizes: {in_words(sizes)}" + (f" (shrunk from {in_words(was)})" if was != sizes else "")
    yield from (f"  {line}" for line in _given(last.case))
    for mistake in last.mistakes:
        yield from (f"  {line}" for line in _described(mistake))
    # A last block or one row shows better among many.
    for mistake in first.mistakes[:1]:
        if mistake.wrong.all() or mistake.wrong.size <= last.mistakes[0].wrong.size:
            continue
        yield f"  before shrinking, {_count(mistake)}"
        yield from (f"    {row}" for row in _map(mistake))
    if last.mistakes and last.is_statistical:
        yield f"  this test is statistical: the bound is {SIGMAS} standard deviations of random rounding"


def _given(case: Case) -> Iterator[str]:
    recipe, generated = case.recipe, [as_array(x) for _, x in flattened(case.arguments) if is_generated(x)]
    for k, (name, x) in enumerate(zip(case.names, generated, strict=True)):
        how = ", ".join(filter(None, [case.distributions[k], case.domains.get(k)]))
        yield f"{name} = {_shown(x, x.dtype.name, how)}"
    for k, (y, g) in enumerate(zip(case.reading.outputs, case.cotangents, strict=True)):
        if g:
            label = f"cotangent of output {k}" if len(case.cotangents) > 1 else "cotangent"
            layout = f", {recipe.layout}, strides {list(g.strides)}" * (recipe.layout != "contiguous")
            yield f"{label} = {_shown(g.values(), y.dtype, recipe.cotangent)}{layout}"


def _shown(x: Array, dtype: str, distribution: str) -> str:
    if x.size > MOST_SHOWN:
        return f"{dtype}{list(x.shape)}, {distribution}"
    numbers = np.array2string(x.astype(np.float64), separator=", ", formatter={"float": "{:.6g}".format})
    return f"{' '.join(numbers.split())} ({dtype})"


def _count(mistake: Comparison) -> str:
    wrong = mistake.wrong
    return f"{mistake.name} has {wrong.sum()} of {wrong.size} elements wrong, {where_wrong(wrong)}"


def _map(mistake: Comparison) -> list[str]:
    return [] if mistake.wrong.all() else map_of(mistake.wrong)


def _described(mistake: Comparison) -> Iterator[str]:
    expected, got, low, high = mistake.expected, mistake.got, mistake.low, mistake.high
    with np.errstate(all="ignore"):
        error = abs(got - expected)
        ratios = np.asarray(error / np.maximum(high - expected, expected - low))
    worst = np.unravel_index(
        np.where(mistake.wrong, np.nan_to_num(ratios, nan=np.inf), -1).argmax(), got.shape
    )
    digits = {"float32": 9, "float64": 17}.get(mistake.dtype, 5)
    allowed = f"{low[worst]:.{digits}g} to {high[worst]:.{digits}g}"
    is_any = mistake.dtype in ALL_DTYPES and high[worst] == -low[worst] == finfo(mistake.dtype).max
    yield _count(mistake) if got.size > 1 else f"{mistake.name}:"
    yield from (f"  {row}" for row in _map(mistake))
    yield (
        f"  {f'at {list(map(int, worst))}: ' * (got.size > 1)}got {got[worst]:.{digits}g}, expected "
        f"{expected[worst]:.{digits}g} (allowed: {'any finite number' if is_any else allowed})"
        + (f"; the error is {ratios[worst]:.3g} times the bound" if np.isfinite(ratios[worst]) else "")
    )
    yield from (f"  {likeness}" for likeness in likenesses(mistake))
