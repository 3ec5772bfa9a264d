"""A mutant is the reference with one fault, and the name of the law that must catch it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tapelaws.model.backend import Backend
from tapelaws.model.cases import Node
from tapelaws.model.tensors import Array
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops import RULES
from tapelaws.reference.tape import ReferenceBackend, ReferenceTape

Part = TypeVar("Part", bound=Callable[..., Any])


@dataclass(frozen=True)
class Mutant:
    name: str
    fault: str
    caught_by: str
    backend: Backend


MUTANTS: dict[str, Mutant] = {}


def mutant(name: str, *, caught_by: str, op: str | None = None, fault: str = "") -> Callable[[Part], Part]:
    """Registers a faulty part, whose docstring says what the fault is.

    The part is a subclass of the reference's backend, tape or arithmetic, or else a rule in place of `op`'s.
    Given `op`, an arithmetic is used for that op alone.
    """

    def register(part: Part) -> Part:
        if name in MUTANTS:
            raise ValueError(f"there is already a mutant {name!r}")
        statement = " ".join((fault or inspect.getdoc(part) or "").split())
        MUTANTS[name] = Mutant(name, statement, caught_by, _backend_with(part, op, f"mutant:{name}"))
        return part

    return register


def _backend_with(part: Any, op: str | None, name: str) -> Backend:
    base = part if isinstance(part, type) else object
    if issubclass(base, ReferenceBackend):
        return base(name)
    if issubclass(base, ReferenceTape):
        return ReferenceBackend(name, base)

    class Tape(ReferenceTape):
        def evaluate(self, node: Node, operands: Any) -> tuple[Array, Any]:
            if op not in (None, node.op):
                return super().evaluate(node, operands)
            if issubclass(base, Arithmetic):
                return RULES[node.op](base(self.arithmetic.profile), *operands, **node.stored_fields())
            value, vjp = part(self.arithmetic, *operands, **node.stored_fields())
            return value, vjp

    return ReferenceBackend(name, Tape)
