"""Short scripted searches."""

from tapelaws.model.search_cases import SearchCase
from tapelaws.strategies.draws import Draws
from tapelaws.strategies.recipes import drawn_with


@drawn_with(Draws)
def searches(draws: Draws, other_version: bool = False) -> SearchCase:
    """Each is stopped at least once, and has at least one stat."""
    scores = tuple(draws.pick((1.0, -1.0, 0.25, None)) for _ in range(draws.between(2, 6)))
    stops = sorted(draws.between(0, len(scores) - 1) for _ in range(draws.between(1, 3)))
    stats = {
        draws.pick(("mine", "score", "a b", "é")): draws.between(0, 9) for _ in range(draws.between(1, 3))
    }
    return SearchCase(scores, tuple(stops), (2, draws.pick((1, 3)) if other_version else 2), stats)
