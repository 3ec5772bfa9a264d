"""The laws. Importing a family registers its laws."""

from tapelaws.laws import (
    calculus,
    chain_rule,
    movement,
    optimizers,
    refusals,
    refused_calls,
    routing,
    rules,
    scaling,
    schedules,
    searches,
    shards,
    slots,
    state,
    structure,
    training,
    values,
    vjps,
)
from tapelaws.laws.expect import Violation
from tapelaws.laws.registry import REGISTRY, Law, law, matching

__all__ = ["Law", "Violation", "law", "select"]

_FAMILIES = [
    family.__name__
    for family in (
        *(chain_rule, structure, slots, values, vjps, movement, calculus, refusals),
        *(rules, optimizers, routing, schedules, scaling, state, refused_calls, shards, training, searches),
    )
]


def select(*patterns: str) -> list[Law]:
    """The laws whose ids match any of these shell patterns; all of them, if there is no pattern."""
    families = sorted({name.partition(".")[0] + ".*" for name in REGISTRY})
    return sorted((REGISTRY[name] for name in matching(REGISTRY, patterns, families)), key=_place)


def _place(one: Law) -> int:
    module = one.body.__module__
    return _FAMILIES.index(module) if module in _FAMILIES else len(_FAMILIES)
