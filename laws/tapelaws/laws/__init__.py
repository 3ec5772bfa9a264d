"""The laws. Importing a family registers its laws."""

from fnmatch import fnmatchcase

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
from tapelaws.laws.registry import REGISTRY, Law, law
from tapelaws.model.refusals import InvalidArgument, no_such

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
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in REGISTRY):
            families = {name.partition(".")[0] + ".*" for name in REGISTRY}
            raise InvalidArgument(no_such("law", pattern, [*REGISTRY, *sorted(families)]))
    chosen = [one for one in REGISTRY.values() if any(fnmatchcase(one.id, p) for p in patterns or ["*"])]
    return sorted(chosen, key=_place)


def _place(one: Law) -> int:
    module = one.body.__module__
    return _FAMILIES.index(module) if module in _FAMILIES else len(_FAMILIES)
