"""Recovers the order in which a backend sums, by FPRev's method.

Among terms of 1, a huge pair +M and -M swallows each term that meets either before the two cancel. So the
result counts the terms outside the smallest subtree that holds both.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from tapelaws.model.tensors import Array

TERMS = 128
SHOWN_CHARACTERS = 96
HUGE = 2.0**100
Tree: TypeAlias = "int | frozenset[Tree]"


class NoTree(Exception):
    pass


def summation_order(total: Callable[[Array], float]) -> str:
    def subtree_size(i: int, j: int) -> float:
        terms = np.ones(TERMS)
        terms[[i, j]] = HUGE, -HUGE
        return TERMS - total(terms)

    try:
        tree = _grown(list(range(TERMS)), subtree_size)
    except NoTree:
        return "no one tree of additions: exact, compensated, or changing"
    for name, known in _known_trees().items():
        if known == tree:
            return name
    return f"{_written(tree)[:SHOWN_CHARACTERS]}..."


def _grown(terms: list[int], subtree_size: Callable[[int, int], float]) -> Tree:
    """The other terms join the first in groups, the nearest first."""
    groups = defaultdict(list)
    for other in terms[1:]:
        groups[subtree_size(terms[0], other)].append(other)
    tree: Tree = terms[0]
    joined = 1
    for size, group in sorted(groups.items()):
        joined += len(group)
        if joined != size:
            raise NoTree
        tree = _pair(tree, _grown(group, subtree_size))
    return tree


def _pair(a: Tree, b: Tree) -> Tree:
    return frozenset((a, b))


def _fold(parts: list[Tree]) -> Tree:
    return reduce(_pair, parts)


def _neighbours(parts: list[Tree]) -> Tree:
    return parts[0] if len(parts) == 1 else _neighbours(list(map(_pair, parts[::2], parts[1::2])))


def _halves(parts: list[Tree]) -> Tree:
    half = len(parts) // 2
    return _halves(list(map(_pair, parts[:half], parts[half:]))) if half else parts[0]


def _known_trees() -> dict[str, Tree]:
    terms: list[Tree] = list(range(TERMS))
    known = {
        "one fold, ascending": _fold(terms),
        "one fold, descending": _fold(terms[::-1]),
        "pairwise": _neighbours(terms),
    }
    for count in (2, 4, 8, 16, 32, 64):
        lanes = [_fold(terms[lane::count]) for lane in range(count)]
        for how, combine in (("by halving", _halves), ("pairwise", _neighbours), ("in a fold", _fold)):
            known[f"{count} lanes, combined {how}"] = combine(lanes)
    return known


def _first(tree: Tree) -> int:
    return tree if isinstance(tree, int) else min(map(_first, tree))


def _written(tree: Tree) -> str:
    """With t standing for term t, and additions grouped from the left."""
    if isinstance(tree, int):
        return str(tree)
    left, right = sorted(tree, key=_first)
    return f"{_written(left)}+{right if isinstance(right, int) else f'({_written(right)})'}"
