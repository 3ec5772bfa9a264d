"""Laws are values: an id, a statement, a strategy and a check."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from hypothesis.strategies import SearchStrategy

from tapelaws.model.backend import Backend
from tapelaws.reference.environment import require_ieee_arithmetic

Check: TypeAlias = Callable[[Backend, Any], None]


@dataclass(frozen=True)
class Law:
    id: str
    statement: str
    strategy: SearchStrategy[Any]
    body: Check
    examples: int
    """How many cases a run tries, unless it is told otherwise."""

    def check(self, backend: Backend, case: Any) -> None:
        """Raises `Violation` unless the law holds for `backend` on `case`."""
        require_ieee_arithmetic()
        with np.errstate(all="ignore"):
            self.body(backend, case)


REGISTRY: dict[str, Law] = {}


def law(id: str, *, given: SearchStrategy[Any], examples: int = 100) -> Callable[[Check], Law]:
    """Registers the decorated function as a law. Its docstring is the statement."""

    def register(body: Check) -> Law:
        if id in REGISTRY:
            raise ValueError(f"there is already a law {id!r}")
        REGISTRY[id] = Law(id, " ".join((inspect.getdoc(body) or "").split()), given, body, examples)
        return REGISTRY[id]

    return register
