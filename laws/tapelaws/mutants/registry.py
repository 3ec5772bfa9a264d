"""A mutant is the reference with one fault, and the name of the law that must catch it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from tapelaws.drivers.optimizers import Kit
from tapelaws.model.backend import Backend
from tapelaws.model.cases import Node
from tapelaws.model.tensors import Array
from tapelaws.ops.registry import OPS
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.backend import KIT, ReferenceBackend
from tapelaws.reference.optimizers import Base, Optimizer
from tapelaws.reference.parameters import Scaler
from tapelaws.reference.primitives import OnArrays, Recorded
from tapelaws.reference.routing import MultiOptimizer
from tapelaws.reference.shards import Reader
from tapelaws.reference.tape import ReferenceTape
from tapelaws.search.runner import Runner

Part = TypeVar("Part")
Evaluation: TypeAlias = Callable[..., Recorded]
"""From an arithmetic, the operands and the fields, an op's value and its VJP."""


@dataclass(frozen=True)
class Mutant:
    name: str
    fault: str
    caught_by: str
    backend: Backend


MUTANTS: dict[str, Mutant] = {}


def mutant(name: str, *, caught_by: str, op: str | None = None, fault: str = "") -> Callable[[Part], Part]:
    """Registers a faulty part, whose docstring says what the fault is.

    The part is a subclass of one of the reference's classes, a kit, or else an evaluation in place of `op`'s.
    Given `op`, an arithmetic is used for that op alone.
    """

    def register(part: Part) -> Part:
        if name in MUTANTS:
            raise ValueError(f"there is already a mutant {name!r}")
        said = " ".join((fault or inspect.getdoc(part) or "").split())
        MUTANTS[name] = Mutant(name, said, caught_by, backend_with(part, op, f"mutant:{name}"))
        return part

    return register


def _kit_with(part: type) -> Kit:
    """A subclass of the optimizers' common base goes into both of them."""
    places = {"optimizer": Optimizer, "multi_optimizer": MultiOptimizer, "scaler": Scaler}
    parts: dict[str, Any] = {place: part for place, usual in places.items() if issubclass(part, usual)}
    for place in () if parts else ("optimizer", "multi_optimizer"):
        parts[place] = type(part.__name__, (part, places[place]), {})
    return replace(KIT, **parts)


def backend_with(part: Any, op: str | None, name: str) -> Backend:
    if isinstance(part, Kit):
        return ReferenceBackend(name, kit=part)
    base = part if isinstance(part, type) else object
    if issubclass(base, ReferenceBackend):
        return base(name)
    if issubclass(base, ReferenceTape):
        return ReferenceBackend(name, base)
    if issubclass(base, Runner):
        return ReferenceBackend(name, runner_type=base)
    if issubclass(base, Reader):
        return ReferenceBackend(name, reader_type=base)
    if issubclass(base, Base | Scaler):
        return ReferenceBackend(name, kit=_kit_with(base))
    if issubclass(base, Arithmetic):
        return ReferenceBackend(name, tape_with({one: right(one, base) for one in ([op] if op else OPS)}))
    return ReferenceBackend(name, tape_with({op or "": part}))


def right(op: str, arithmetic: type[Arithmetic] | None = None) -> Evaluation:
    """The op as the reference has it, unless it is given another arithmetic."""
    return lambda ar, *operands, **fields: OnArrays(arithmetic(ar.profile) if arithmetic else ar).recorded(
        OPS[op], operands, fields
    )


def tape_with(own: Mapping[str, Evaluation]) -> type[ReferenceTape]:
    class Tape(ReferenceTape):
        def evaluate(self, node: Node, operands: Sequence[Array]) -> Recorded:
            if node.op in own:
                return own[node.op](self.arithmetic, *operands, **node.stored_fields())
            return super().evaluate(node, operands)

    return Tape
