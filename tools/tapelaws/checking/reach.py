"""Measures what a law's cases have in them. `python -m tapelaws.checking.reach LAW CASES` prints it."""

import sys
from collections import Counter

from tapelaws.checking.sampling import Sampler
from tapelaws.laws import Law, select
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies.traits import traits


def cases_of(law: Law, count: int, seed: int) -> list[Case]:
    """The very cases that `tapelaws check` tries with this seed."""
    sampler = Sampler(law.id, law.strategy, seed)
    return [sampler.drawn(index).case for index in range(count)]


def shares(law: Law, count: int, seed: int) -> dict[str, float]:
    """The share of the tapes that have each trait, the commonest first."""
    run = ReferenceBackend().run_tape
    tapes = [case for case in cases_of(law, count, seed) if isinstance(case, TapeCase)]
    found = Counter(trait for case in tapes for trait in traits(case, run(case)))
    return {trait: times / count for trait, times in found.most_common()}


if __name__ == "__main__":
    for trait, share in shares(select(sys.argv[1])[0], int(sys.argv[2]), seed=0).items():
        print(f"{share:6.1%}  {trait}")
