"""From a failing case to the text of the assertion, and the script that it names."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tapelaws.model.error_models import ARITHMETICS
from tapelaws.model.tensors import ALL_DTYPES
from tapelaws.testing import scripts
from tapelaws.testing.intervals import ROUNDINGS, error_models, intervals
from tapelaws.testing.judging import Verdict, judged, may_stand_for
from tapelaws.testing.messages import failure_lines
from tapelaws.testing.run import Run

_DTYPES = (*ALL_DTYPES, "bool", "uint8", "int8", "int16", "int32", "int64")


def explained(
    run: Run, kernel: str, first: Verdict, last: Verdict, stem: Path, callers_globals: Mapping[str, Any]
) -> str:
    """`last` is what `first` shrank to."""
    lines, arithmetic = list(failure_lines(kernel, first, last)), run.arithmetic_of(last.case).name
    lines.append(f"  judged under rounding={run.required!r}, arithmetic={arithmetic!r}, seed={run.seed}")
    lines += [f"  this case would pass under {setting}" for setting in _looser(run, [last, first])][:1]
    try:
        script, has_kernel = scripts.save(
            run.problem, last.case, _expectations(run, last), "\n".join(lines), stem, callers_globals
        )
    except Exception as error:  # The failure matters more than its script.
        return "\n".join([*lines, f"  no script was saved: {error}"])
    advice = "" if has_kernel else " (first put your kernel into it, since it cannot be pickled)"
    return "\n".join([*lines, f"  reproduce: python {shlex.quote(str(script))}{advice}"])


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
    case, got = verdict.case, [] if verdict.answer.complaint else verdict.answer.tensors
    forms = [
        [(y.shape, dtype) for dtype in (y.dtype, *_DTYPES) if may_stand_for(dtype, y.dtype)]
        for y in case.reading.outputs
    ]
    worst, *statistical = error_models(case, run.required, run.arithmetic_of(case))
    dtypes = {k: tensor.dtype.name for k, tensor in enumerate(got) if tensor is not None}
    found = enumerate(intervals(case, statistical[0] if verdict.is_statistical else worst))
    allowed = [(one.name, one.expected, *one.ends_for(dtypes.get(k, one.dtype))) for k, one in found]
    return {"forms": forms, "allowed": allowed}
