"""Facts about a case, in which findings, waivers and limits are all stated. docs/findings.md lists them.

A trait is about the whole case, like `float32`, or about one op or optimizer in it, like `add: broadcast`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from tapelaws.model.backend import FEATURES
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.shapes import MAX_RANK
from tapelaws.model.shard_cases import LAYOUTS
from tapelaws.model.tensors import ALL_DTYPES, Array
from tapelaws.ops.registry import OPS

Traits: TypeAlias = frozenset[str]
Sites: TypeAlias = Mapping[int | str, Traits]
"""The traits of each node by its number, those of each optimizer, and under "" those of the whole case."""

# A case has the trait of every rung that it reaches. Few rungs keep a finding the same from seed to seed.
LADDERS: Mapping[str, Sequence[int]] = {
    "rank >= {}": range(2, MAX_RANK + 1),
    "extent > {}": (16, 256, 1024, 32768),
    "magnitude >= 2^{}": (4, 6, 10, 20, 40, 80, 200, 600),
    "magnitude <= 2^-{}": (10, 20, 40, 80, 200, 600),
    "depth > {}": (100,),
    "steps >= {}": (2, 5),
    "parameters >= {}": (2, 16),
    "id >= 2^{}": (15,),
}
OF_SHAPES = ("0-d", "empty", "rank >= {}", "extent > {}")
# The whole case has these too, so that a finding keeps them where any op can take that place.
OF_SHARING = ("shared operand", "fan-out", "unused")
OF_WIRING = ("broadcast", "strided", "constant operand", "same operand twice", *OF_SHARING)
OF_LISTS = ("negative axis", "repeated index")
OF_GRADIENTS = ("absent gradient", "zero gradient", "repeated gradient", "overflow")
OF_LAYOUTS = ("transposed", "gaps")
_OF_CASES = ("no ops", "several ops", "wrap", *OF_SHAPES, *OF_GRADIENTS, *OF_LAYOUTS, *OF_SHARING)
_COUNTED = ("depth > {}", "steps >= {}", "parameters >= {}", "id >= 2^{}")
_RUNGS = {ladder.format(rung): (ladder, rung) for ladder, rungs in LADDERS.items() for rung in rungs}


def _is_at_least(exponent: int, x: Array) -> Array:
    return np.asarray(np.isfinite(x) & (abs(x) >= np.float64(2) ** exponent))


def _is_at_most(exponent: int, x: Array) -> Array:
    return np.asarray((x != 0) & (abs(x) <= np.float64(2) ** -exponent))


OF_ELEMENTS: Mapping[str, Callable[[Array], Array]] = {
    "zero": lambda x: x == 0,
    "negative": lambda x: x < 0,
    "not finite": lambda x: ~np.isfinite(x),
    **{
        ladder.format(rung): partial(holds, rung)
        for ladder, holds in (("magnitude >= 2^{}", _is_at_least), ("magnitude <= 2^-{}", _is_at_most))
        for rung in LADDERS[ladder]
    },
}
"""An op has one of these if any element of an operand does."""


def split(trait: str) -> tuple[str, str]:
    """The op or optimizer that it is about, if any, and what it says of that."""
    owner, _, fact = trait.partition(": ")
    return (owner, fact) if owner in OPS or owner in OPTIMIZERS else ("", trait)


def stem(fact: str) -> str:
    """The same for all rungs of a ladder."""
    return _RUNGS.get(fact, (fact,))[0]


def in_brief(traits: Traits) -> list[str]:
    """In order, and without those that follow from the others."""

    def follows(trait: str, other: str) -> bool:
        (owner, fact), (others_owner, others_fact) = split(trait), split(other)
        if owner != others_owner or fact == others_fact:
            return bool(others_owner and not owner and fact == others_fact and fact in OF_SHARING)
        return not fact or (stem(fact) == stem(others_fact) and _RUNGS[fact] < _RUNGS[others_fact])

    kept = (trait for trait in traits if not any(follows(trait, other) for other in traits))
    return sorted(kept, key=lambda trait: (not split(trait)[0], trait))


def in_full(traits: Iterable[str]) -> Traits:
    """The opposite of `in_brief`. It refuses a misspelt trait."""
    full = set[str]()
    for trait in traits:
        owner, fact = split(trait)
        if (fact.partition("=")[0] + "=") not in (known := _facts_about(owner)) and fact not in known:
            names = [f"{owner}: {one}" for one in known] if owner else [*known, *OPS, *OPTIMIZERS]
            raise InvalidArgument(no_such("trait", trait, names))
        ladder, top = _RUNGS.get(fact, ("", 0))
        full |= about(owner, [fact, *(ladder.format(rung) for rung in LADDERS.get(ladder, ()) if rung < top)])
        full |= {fact} & set(OF_SHARING)
    return frozenset(full)


def _facts_about(owner: str) -> list[str]:
    if owner in OPTIMIZERS:
        return ["", *(name + ending for name in OPTIMIZERS[owner].defaults for ending in ("", "="))]
    facts = [*ALL_DTYPES, *FEATURES, *LAYOUTS, *_OF_CASES, *_COUNTED]
    if owner:
        fields = [name + ending for name in OPS[owner].fields for ending in ("", "=", " < 0", " > 1")]
        facts = ["", *OF_SHAPES, *OF_WIRING, *OF_ELEMENTS, "tie", *OF_LISTS, *fields]
    return [fact.format(rung) for fact in facts for rung in LADDERS.get(fact, [0])]


def by_owner(traits: Traits) -> dict[str, Traits]:
    groups = defaultdict[str, set[str]](set)
    for trait in sorted(traits):
        groups[split(trait)[0]].add(trait)
    return {owner: frozenset(group) for owner, group in groups.items()}


def are_among(traits: Traits, sites: Sites) -> bool:
    """What is said of one op must hold of a single node."""
    return all(any(group <= site for site in sites.values()) for group in by_owner(traits).values())


def common(traits: Traits, sites: Sites) -> Traits:
    """Those that the sites have too, by the node that has the most of each op's."""
    best = (max((group & site for site in sites.values()), key=len) for group in by_owner(traits).values())
    return frozenset().union(*best)


def traits_at(sites: Sites) -> Traits:
    """For each op, those of the node that has the most."""
    richest: dict[str, Traits] = {}
    for site in filter(None, sites.values()):
        owner = split(min(site))[0]
        richest[owner] = max(richest.get(owner, site), site, key=len)
    return frozenset().union(*richest.values())


def about(owner: str, facts: Iterable[str]) -> Traits:
    if not owner:
        return frozenset(facts)
    return frozenset([owner, *(f"{owner}: {fact}" for fact in facts if fact)])
