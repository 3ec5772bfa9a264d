"""Laws are values: an id, a statement, a strategy and a check."""

import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import numpy as np
from hypothesis.strategies import SearchStrategy

from tapelaws.laws.expect import expect
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.reference.environment import require_ieee_arithmetic

Check: TypeAlias = Callable[[Backend, Any], object]


@dataclass(frozen=True)
class Law:
    id: str
    statement: str
    strategy: SearchStrategy[Any]
    body: Check
    examples: int
    """How many cases a run tries, unless it is told otherwise."""

    @property
    def is_built_in(self) -> bool:
        return getattr(self.body, "__module__", "").startswith("tapelaws.laws.")

    def check(self, backend: Backend, case: Any) -> None:
        """Raises `Violation` unless the law holds for `backend` on `case`."""
        require_ieee_arithmetic()
        with np.errstate(all="ignore"):
            returned = self.body(backend, case)
        expect(not isinstance(returned, bool | np.bool_) or bool(returned), "the law returned False")


REGISTRY: dict[str, Law] = {}


def law(id: str, *, given: SearchStrategy[Any], examples: int = 100) -> Callable[[Check], Law]:
    """Registers the decorated function as a law. Its docstring is the statement."""
    return lambda body: add_law(id, inspect.getdoc(body) or "", given, body, examples)


def add_law(id: str, statement: str, given: SearchStrategy[Any], body: Check, examples: int) -> Law:
    if id in REGISTRY:
        raise ValueError(f"there is already a law {id!r}")
    if not isinstance(given, SearchStrategy):
        raise InvalidArgument(f"the law {id} must be given a Hypothesis strategy, not {type(given).__name__}")
    REGISTRY[id] = Law(id, " ".join(statement.split()), given, body, examples)
    return REGISTRY[id]


def matching(ids: Collection[str], patterns: Sequence[str], hints: Iterable[str] = ()) -> list[str]:
    """With no pattern, all match. One that matches nothing is refused, with the nearest id or hint."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in ids):
            raise InvalidArgument(no_such("law", pattern, [*ids, *hints]))
    return [name for name in ids if any(fnmatchcase(name, pattern) for pattern in patterns or ["*"])]
