"""One run: the cases in turn, until one fails."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tapelaws.model.error_models import ARITHMETICS, Arithmetic
from tapelaws.model.limits import in_units, machine_memory
from tapelaws.model.tensors import ALL_DTYPES
from tapelaws.testing.arguments import flattened
from tapelaws.testing.cases import Case, Problem
from tapelaws.testing.intervals import ROUNDINGS, error_models, intervals
from tapelaws.testing.judging import Verdict, answer_to, judged, may_stand_for
from tapelaws.testing.messages import in_words
from tapelaws.testing.plan import Recipe

BYTES_FOR_AN_ELEMENT = 100
"""Of a tape, while it is bounded."""
LEAST_SHARE_JUDGED = 1 / 4


@dataclass
class Run:
    problem: Problem
    required: str
    given_arithmetic: Arithmetic | None
    kept: str = ROUNDINGS[0]
    """The tightest rounding that has held so far."""
    arithmetics: set[str] = field(default_factory=set)
    cases: int = 0
    statistical_cases: int = 0
    tells: dict[str, Counter[bool | None]] = field(default_factory=dict)
    too_large: list[str] = field(default_factory=list)

    def first_failure(self, recipes: Sequence[Recipe]) -> Verdict | None:
        for recipe in recipes:
            case = self.problem.case(recipe)
            if (size := BYTES_FOR_AN_ELEMENT * case.reading.elements()) > machine_memory() // 2:
                self.too_large.append(f"{in_words(recipe.sizes) or 'the arguments'} ({in_units(size)})")
                continue
            allowed = ROUNDINGS[ROUNDINGS.index(self.kept) : ROUNDINGS.index(self.required) + 1]
            if (verdict := self._judged(case, allowed)).failed:
                return verdict
            self.kept, self.cases = verdict.rounding, self.cases + 1
            self.statistical_cases += verdict.is_statistical
            for name, tells in verdict.tells.items():
                self.tells.setdefault(name, Counter())[tells] += 1
        return None

    def retried(self, recipe: Recipe) -> Verdict | None:
        """For shrinking, which may reach sizes or values that the spec does not take."""
        try:
            case = self.problem.case(recipe)
        except Exception:
            return None
        verdict = self._judged(case, [self.required])
        # The statistical test can fail what a tighter promise allows, and the run would have passed that.
        is_doubtful = verdict.failed and verdict.is_statistical
        return self._judged(case, ROUNDINGS[: ROUNDINGS.index(self.required) + 1]) if is_doubtful else verdict

    def _judged(self, case: Case, roundings: Sequence[str]) -> Verdict:
        return judged(case, answer_to(self.problem, case), roundings, self.arithmetic_of(case))

    def arithmetic_of(self, case: Case) -> Arithmetic:
        tensors, convolves = (
            [x for _, x in flattened(case.arguments)],
            case.reading.has("conv", "conv_transpose"),
        )
        chosen = (
            self.given_arithmetic or ARITHMETICS[self.problem.framework.arithmetic(tensors, True, convolves)]
        )
        self.arithmetics.add(chosen.name)
        return chosen

    def doubts(self) -> Iterator[str]:
        """Why too little was judged, if it was."""
        if not self.cases:
            yield f"no bound fits in this machine's memory: {self.too_large[0]}"
        elif not any(counts[True] or counts[False] for counts in self.tells.values()):
            yield "the spec gives only zeros"
        for name, counts in self.tells.items():
            if counts[True] < LEAST_SHARE_JUDGED * (total := counts[True] + counts[False]):
                yield f"for {name}, zeros would have passed in {counts[False]} of {total} cases"

    def excuses(self, verdict: Verdict) -> Iterator[str]:
        """The looser settings under which this case would pass."""
        case, answer, arithmetic = verdict.case, verdict.answer, self.arithmetic_of(verdict.case)
        looser = ROUNDINGS[ROUNDINGS.index(self.required) + 1 :] if case.reading.half_dtype else ()
        if looser and not (passed := judged(case, answer, looser, arithmetic)).failed:
            yield f"rounding={passed.rounding!r}"
        elif (
            arithmetic.name == "tensor-core"
            and not judged(case, answer, [self.required], ARITHMETICS["tf32"]).failed
        ):
            yield "arithmetic='tf32', which is the default of Triton's tl.dot"

    def expectations(self, verdict: Verdict) -> Mapping[str, Any]:
        """For a script: the forms that each output may have, and the interval of each tensor."""
        case, outputs = verdict.case, verdict.case.reading.outputs
        dtypes = (*ALL_DTYPES, "bool", "uint8", "int8", "int16", "int32", "int64")
        forms = [[(y.shape, d) for d in (y.dtype, *dtypes) if may_stand_for(d, y.dtype)] for y in outputs]
        models = list(error_models(case, self.required, self.arithmetic_of(case)))
        got = [] if verdict.answer.complaint else verdict.answer.tensors
        allowed = []
        for k, one in enumerate(intervals(case, models[-1 if verdict.is_statistical else 0])):
            dtype = one.dtype if k >= len(got) or (tensor := got[k]) is None else tensor.dtype.name
            allowed.append((one.name, one.expected, *one.ends_for(dtype)))
        return {"forms": forms, "allowed": allowed}
