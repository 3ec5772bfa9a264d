"""How many cases a hunt needs to find a fault that shows only on rare inputs, with steering and without."""

from statistics import median

from tapelaws.backends.opening import Address
from tapelaws.searchers.hunt import Quarry, trial_of

MOST_TRIALS = 200


def cases_to_find(seed: int, steered: bool) -> int:
    cases = 0
    for index in range(MOST_TRIALS):
        quarry = Quarry("op.div", index, "correct", seed, cases=200, steered=steered)
        stats = trial_of(Address("mutant:div_by_logarithms"), quarry).stats or {}
        cases += stats["cases"]
        if "cause" in stats:
            break
    return cases


if __name__ == "__main__":
    for steered in (True, False):
        counts = [cases_to_find(seed, steered) for seed in range(10)]
        print(f"{steered=}: median {median(counts)}, total {sum(counts)}, by seed {counts}", flush=True)
