"""One run: the cases in turn, until one fails."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tapelaws.model.error_models import ARITHMETICS, Arithmetic
from tapelaws.testing.arguments import flattened
from tapelaws.testing.cases import Case, Problem
from tapelaws.testing.evidence import Evidence
from tapelaws.testing.intervals import ROUNDINGS
from tapelaws.testing.judging import Verdict, answer_to, judged
from tapelaws.testing.messages import in_words
from tapelaws.testing.plan import Recipe


@dataclass
class Run:
    problem: Problem
    required: str
    given_arithmetic: Arithmetic | None
    seed: int
    evidence: Evidence = field(default_factory=Evidence)

    def case(self, recipe: Recipe) -> Case:
        try:
            return self.problem.case(recipe)
        except Exception as error:
            given = in_words(recipe.sizes) or "the examples"
            error.add_note(
                f"This came while reading the spec, with {given}. A spec is in PyTorch or in our ops."
            )
            raise

    def first_failure(self, recipes: Sequence[Recipe]) -> Verdict | None:
        for case in map(self.case, recipes):
            if not case.reading.fits_in_memory:
                self.evidence.skip(case)
            elif (verdict := self._judged(case, self.evidence.rounding)).failed:
                return verdict
            else:
                self.evidence.add(verdict, self.arithmetic_of(case).name)
        return None

    def retried(self, recipe: Recipe) -> Verdict | None:
        """For shrinking, which may reach sizes or values that the spec does not take."""
        try:
            case = self.problem.case(recipe)
        except Exception:
            return None
        verdict = self._judged(case, self.required)
        # The statistical test can fail what a tighter promise allows, and the run would have passed that.
        return self._judged(case, ROUNDINGS[0]) if verdict.failed and verdict.is_statistical else verdict

    def _judged(self, case: Case, tightest: str) -> Verdict:
        roundings = ROUNDINGS[ROUNDINGS.index(tightest) : ROUNDINGS.index(self.required) + 1]
        return judged(case, answer_to(self.problem, case), roundings, self.arithmetic_of(case))

    def arithmetic_of(self, case: Case) -> Arithmetic:
        if self.given_arithmetic:
            return self.given_arithmetic
        convolves = any(node.op in ("conv", "conv_transpose") for node in case.reading.case.nodes)
        return ARITHMETICS[
            self.problem.framework.arithmetic([x for _, x in flattened(case.arguments)], convolves)
        ]
