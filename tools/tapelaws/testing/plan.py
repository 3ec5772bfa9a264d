"""The cases of a run. The seed chooses only the numbers, and among sizes that serve equally well."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, cycle
from math import ceil
from typing import Any

import numpy as np
from numpy.random import Generator

from tapelaws.testing.sizes import Size
from tapelaws.testing.values import LAYOUTS

_FOR_ALL_INPUTS = (
    *("normal", "small", "tiny", "minute", "large", "huge", "negative", "far above zero", "far below zero"),
    *(
        "offset by channel",
        "integers",
        "sparse",
        "of all magnitudes",
        "peaked first",
        "peaked last",
        "rising",
    ),
)
_FOR_THE_FIRST_INPUT = ("tiny", "large", "huge", "far below zero", "offset by channel", "with rows of zeros")
_FOR_ANOTHER_INPUT = ("huge", "sparse")
_MOST_OTHER_INPUTS = 3
_FOR_COTANGENTS = ("one in the first element", "one in the last element", "sparse", "loss-scaled", "tiny")


@dataclass(frozen=True)
class Recipe:
    """All that decides a case. The names are those of `values.py`."""

    sizes: Mapping[str, Any]
    seed: int
    values: str = "normal"
    only: int | None = None
    """The one generated input that has those values, while the others are normal."""
    cotangent: str = "normal"
    layout: str = "contiguous"
    output: int | None = None
    """The one output that has a cotangent."""
    is_scaled: bool = True
    """Whether each input has the scale of the example that it replaces."""
    ones: frozenset[int] = frozenset()
    """Inputs that shrinking has set to ones."""
    bits: int | None = None
    """The significant bits that shrinking has left in each number."""

    @property
    def is_plain(self) -> bool:
        return self == Recipe(self.sizes, self.seed)


def plan(sizes: Mapping[str, Size], inputs: int, outputs: int, seed: int, effort: float) -> list[Recipe]:
    """`inputs` and `outputs` count those that have a gradient."""
    rounds = [
        list(_round(sizes, inputs, outputs, np.random.default_rng([seed, k]))) for k in range(ceil(effort))
    ]
    if share := effort % 1:
        count = max(round(share * len(rounds[-1])), 1)
        kept = np.random.default_rng(seed).permutation(len(rounds[-1]) - 1)[: count - 1] + 1
        rounds[-1] = [rounds[-1][k] for k in (0, *sorted(kept))]
    return [recipe for one in rounds for recipe in one]


def _round(sizes: Mapping[str, Size], inputs: int, outputs: int, rng: Generator) -> Iterator[Recipe]:
    def recipe(chosen: Mapping[str, Any], **how: Any) -> Recipe:
        return Recipe(chosen, int(rng.integers(2**31)), **how)

    def small(**chosen: Any) -> dict[str, Any]:
        return {name: size.small(rng) for name, size in sizes.items()} | chosen

    def moderate() -> dict[str, Any]:
        return {name: size.moderate(rng) for name, size in sizes.items()}

    for how in _ways_to_draw(inputs, outputs):
        yield from (recipe(choose(), **how) for choose in ([small, moderate] if sizes else [small]))
    if not sizes:
        return
    layouts = cycle(LAYOUTS)
    for name, size in sizes.items():
        for value in size.edges():
            yield recipe(small(**{name: value}), layout=next(layouts))
        # A long sum that is kept in 16 bits stalls, and a dropped last block may hold all that counts.
        for how in _FOR_LONG_AXES if size.is_number else ():
            yield recipe(small(**{name: size.choices[-1]}), **how)
    for pair in combinations(sizes, 2):
        # Two sizes that are mixed up go unseen while they are equal, and some paths need them equal.
        shared = [x for x in sizes[pair[0]].edges() if x in sizes[pair[1]].choices][:6]
        yield from (recipe(small(**dict.fromkeys(pair, x))) for x in shared[-1:])
        yield recipe(small(**{name: sizes[name].anywhere(rng) for name in pair}))
    for end in (0, -1):
        yield recipe({name: size.choices[end] for name, size in sizes.items()})


_FOR_LONG_AXES: tuple[dict[str, Any], ...] = (
    {"values": "positive", "cotangent": "positive"},
    {"values": "peaked last", "cotangent": "one in the last element"},
)


def _ways_to_draw(inputs: int, outputs: int) -> Iterator[dict[str, Any]]:
    if not inputs:
        yield {}
        return
    yield from ({"values": values} for values in _FOR_ALL_INPUTS)
    yield {"is_scaled": False}
    yield {"values": "positive", "cotangent": "positive"}
    yield {"values": "constant", "cotangent": "ones"}
    if inputs > 1:
        yield from ({"values": values, "only": 0} for values in _FOR_THE_FIRST_INPUT)
    else:
        yield {"values": "with rows of zeros"}
    for only in range(1, min(inputs, 1 + _MOST_OTHER_INPUTS)):
        yield from ({"values": values, "only": only} for values in _FOR_ANOTHER_INPUT)
    yield from ({"cotangent": cotangent} for cotangent in _FOR_COTANGENTS)
    yield from ({"layout": layout} for layout in LAYOUTS if layout != "contiguous")
    yield from ({"output": output} for output in range(outputs if outputs > 1 else 0))
