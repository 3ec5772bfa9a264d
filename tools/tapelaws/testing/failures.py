"""From a failing case to the text of the assertion, and the script that it names."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import oslex

from tapelaws.model.error_models import ARITHMETICS
from tapelaws.model.tensors import ALL_DTYPES
from tapelaws.testing import scripts
from tapelaws.testing.intervals import ROUNDINGS, error_models, intervals
from tapelaws.testing.judging import Answer, Comparison, Verdict, compared, judged, may_stand_for
from tapelaws.testing.messages import failure_lines
from tapelaws.testing.run import Run

_DTYPES = (*ALL_DTYPES, "bool", "uint8", "int8", "int16", "int32", "int64")


def explained(
    run: Run, kernel: str, first: Verdict, last: Verdict, stem: Path, callers_globals: Mapping[str, Any]
) -> str:
    """`last` is what `first` shrank to."""
    lines, arithmetic = list(failure_lines(kernel, first, last)), run.arithmetic_of(last.case).name
    lines.append(f"  judged under rounding={run.required!r}, arithmetic={arithmetic!r}, seed={run.seed}")
    lines += [f"  {hint}" for hint in islice(_hints(run, first, last), 1)]
    try:
        script, advice = scripts.save(
            run.problem, last.case, _expectations(run, last), "\n".join(lines), stem, callers_globals
        )
    except Exception as error:  # The failure matters more than its script.
        return "\n".join([*lines, f"  no script was saved: {error}"])
    return "\n".join([*lines, f"  reproduce: python {oslex.quote(str(script))}{advice}"])


def _hints(run: Run, first: Verdict, last: Verdict) -> Iterator[str]:
    """Why a right kernel might fail so, from the most certain."""
    if not last.mistakes:
        return
    case, name = last.case, last.mistakes[0].name
    yield from (f"this case would pass under {setting}" for setting in _looser(run, [last, first]))
    if case.reading.is_in_pytorch and case.specs_results[0] is not None:
        own = judged(case, Answer(case.specs_results), ROUNDINGS[-1:], run.arithmetic_of(case))
        if name in [mistake.name for mistake in own.mistakes]:
            yield "PyTorch's own run of the spec fails here too: PyTorch is inexact, or we misread the spec"
    if case.reading.half_dtype and all(_is_slight(one) for one in (*first.mistakes, *last.mistakes)):
        yield "this is as small as a 16-bit rounding: if the kernel is meant to round, the spec must say so"


def _is_slight(mistake: Comparison) -> bool:
    largest = np.nanmax(abs(mistake.expected))
    return bool((abs(mistake.got - mistake.expected)[mistake.wrong] <= largest / 64).all())


def _looser(run: Run, verdicts: Sequence[Verdict]) -> Iterator[str]:
    """The settings under which all these cases would pass."""
    case = verdicts[0].case
    arithmetic = run.arithmetic_of(case)
    roundings = ROUNDINGS[ROUNDINGS.index(run.required) + 1 :] if case.reading.half_dtype else ()
    settings = {f"rounding={rounding!r}": (rounding, arithmetic) for rounding in roundings}
    if arithmetic.name == "tensor-core":
        settings["arithmetic='tf32', the default of Triton's tl.dot"] = (run.required, ARITHMETICS["tf32"])
    for name, (rounding, looser) in settings.items():
        if not any(judged(one.case, one.answer, [rounding], looser).failed for one in verdicts):
            yield name


def _expectations(run: Run, verdict: Verdict) -> Mapping[str, Any]:
    """The shapes and dtypes that each output may have, and the interval of each tensor."""
    case, comparisons = verdict.case, verdict.comparisons
    forms = [
        [(y.shape, dtype) for dtype in (y.dtype, *_DTYPES) if may_stand_for(dtype, y.dtype)]
        for y in case.reading.outputs
    ]
    if not comparisons:
        found = intervals(case, next(error_models(case, run.required, run.arithmetic_of(case))))
        comparisons = compared(case, found, [None] * len(found))
    allowed = [(one.name, one.expected, one.low, one.high) for one in comparisons]
    return {"forms": forms, "allowed": allowed}
