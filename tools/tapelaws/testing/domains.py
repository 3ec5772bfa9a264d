"""Finds where a spec is defined: a logarithm takes no negative number, and a probability is at most 1."""

from dataclasses import replace

import numpy as np

from tapelaws.model.refusals import Refusal
from tapelaws.testing.cases import Problem
from tapelaws.testing.plan import Recipe
from tapelaws.testing.values import DOMAINS

ENOUGH = 0.95
"""The share of each output that must not be NaN."""


def within_its_domain(problem: Problem, recipe: Recipe, inputs: int) -> Problem:
    """All inputs are confined alike, and then each is freed again if it can be."""

    def is_defined(domains: dict[int, str]) -> bool:
        confined = replace(problem, domains=domains)
        try:
            case = confined.case(recipe)
            for values in ("negative", "far above zero"):  # A few normal numbers may lie within it by chance.
                confined.case(replace(recipe, values=values))
        except Refusal:
            raise
        except Exception:  # If no domain helps, the run raises it again.
            return False
        outputs = [y for y in case.specs_results[: len(case.reading.outputs)] if y is not None]
        return all(np.isnan(y).sum() <= (1 - ENOUGH) * y.size for y in outputs)

    if is_defined({}):
        return problem
    candidates = (dict.fromkeys(range(inputs), name) for name in DOMAINS if name != "anywhere")
    domains = next(filter(is_defined, candidates), {})
    for position in list(domains) if inputs > 1 else ():
        if is_defined(freed := {k: name for k, name in domains.items() if k != position}):
            domains = freed
    return replace(problem, domains=domains)
