"""The laws. Importing a family registers its laws."""

import importlib

from tapelaws.laws.expect import Violation
from tapelaws.laws.registry import REGISTRY, Law, law, matching

__all__ = ["Law", "Violation", "law", "select"]

_IN_ORDER = """chain_rule structure slots orders each_op calculus derivatives refusals steps optimizers
routing schedules scaling state refused_calls shards training searches comparisons"""
_FAMILIES = [importlib.import_module(f"{__name__}.{family}").__name__ for family in _IN_ORDER.split()]


def select(*patterns: str) -> list[Law]:
    """The laws whose ids match any of these shell patterns; all of them, if there is no pattern."""
    families = sorted({name.partition(".")[0] + ".*" for name in REGISTRY})
    return sorted((REGISTRY[name] for name in matching(REGISTRY, patterns, families)), key=_place)


def _place(one: Law) -> int:
    return _FAMILIES.index(one.body.__module__) if one.is_built_in else len(_FAMILIES)
