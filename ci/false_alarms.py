"""Certifies backends that are right but round otherwise. `python ci/false_alarms.py CASES` must find no
failure."""

import sys
from collections import Counter
from dataclasses import replace
from itertools import count, cycle

from tapelaws.certify.catalogue import LAWS
from tapelaws.certify.running import Findings, Plan, run_law
from tapelaws.certify.subject import Subject
from tapelaws.mutants.variants import VARIANTS


def findings_on(variant: str, seed: int, scale: float = 1) -> list[Findings]:
    """Only the laws on which the variant differs from the reference."""
    areas = {"narrow-scalars": ["optimizers"], "wide": ["tapes", "optimizers"]}.get(variant, ["tapes"])
    laws = [replace(law, judges={"correct": law.judges["correct"]}) for law in LAWS if law.area in areas]
    return [run_law(law, Subject(VARIANTS[variant]), Plan(seed, scale=scale, shrink=False)) for law in laws]


def main(wanted: int) -> int:
    totals: Counter[str] = Counter()
    for seed, variant in zip(count(), cycle(VARIANTS)):
        for found in findings_on(variant, seed):
            tally = found.tallies["correct"]
            totals.update(cases=found.cases, inconclusive=tally.inconclusive, alarms=bool(tally.found))
            if tally.found:
                print(f"{found.law.id} fails {variant} with seed {seed}: {tally.found.error}", flush=True)
        if totals["cases"] >= wanted:
            break
    print(", ".join(f"{number} {name}" for name, number in totals.items()))
    return 1 if totals["alarms"] else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
