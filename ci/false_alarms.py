"""Certifies backends that are right but round otherwise. `python ci/false_alarms.py CASES [VARIANT...]` must
find no failure."""

import sys
from collections import Counter
from itertools import count, cycle

from tapelaws.certify.catalogue import area_of, chosen
from tapelaws.checking.examining import Plan
from tapelaws.checking.failures import describe
from tapelaws.checking.graded import GradedLaw
from tapelaws.checking.outcomes import Outcome
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.mutants.variants import VARIANTS
from tapelaws.ops.registry import OPS

MOST_INCONCLUSIVE = 0.1
"""Of the cases of one op."""


def laws_on(variant: str) -> list[GradedLaw]:
    """Only those on which the variant differs from the reference."""
    of_rules = variant.endswith(("-scalars", "-rules"))
    areas = ["tapes", "optimizers"] if variant == "wide" else ["optimizers" if of_rules else "tapes"]
    laws = [law.at_level("correct") for law in chosen() if area_of(law.id) in areas]
    if variant not in ("descending", "fused"):  # The others change only how an op is swept.
        laws = [law for law in laws if not law.id.startswith(("jvp.", "hvp."))]
    return laws


def alarms(outcome: Outcome, variant: str) -> list[str]:
    shortfall = outcome.shortfall("correct")
    texts = [describe(finding, variant) for finding in outcome.findings]
    return texts + ([f"{outcome.law} was not checked on {variant}: {shortfall}"] if shortfall else [])


def main(wanted: int, variants: list[str]) -> int:
    totals, cases, inconclusive = Counter[str](), Counter[str](), Counter[str]()
    for seed, variant in zip(count(), cycle(variants)):
        for law in laws_on(variant):
            outcome = run_law(law, Subject(VARIANTS[variant]), Plan(seed))
            texts = alarms(outcome, variant)
            totals.update(cases=outcome.cases, inconclusive=outcome.first.inconclusive, alarms=len(texts))
            if (op := outcome.law.partition(".")[2]) in OPS:
                cases[op] += outcome.cases
                inconclusive[op] += outcome.first.inconclusive
            for text in texts:
                print(f"seed {seed}: {text}", flush=True)
        if totals["cases"] >= wanted and variant == variants[-1]:
            break
    print(", ".join(f"{number} {name}" for name, number in totals.items()))
    shares = Counter({op: inconclusive[op] / cases[op] for op in +cases}).most_common(5)
    print("most often inconclusive:", ", ".join(f"{op} {share:.1%}" for op, share in shares))
    return 1 if totals["alarms"] or any(share > MOST_INCONCLUSIVE for _, share in shares) else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:] or list(VARIANTS)))
