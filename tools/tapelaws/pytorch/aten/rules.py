"""The table of rules.

A rule takes its ATen op's arguments, without those that only say where the result is kept. Tensors are ours,
in the result's dtype, with 1 and 0 for booleans; indices are NumPy arrays. It returns the first result, or a
list of them, and the importer reshapes or broadcasts each to its shape. `NotImplemented` leaves the call to
PyTorch's decomposition of the op.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}
"""By the op's name, or by `name.overload` where one overload differs."""


def reads(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register
