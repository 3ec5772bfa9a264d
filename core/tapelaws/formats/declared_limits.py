"""The limits that a backend declares in its hello. It is sent no case that breaks them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf, prod
from typing import Any

from tapelaws.model.cases import Node
from tapelaws.model.shapes import MAX_ELEMENTS, MAX_RANK
from tapelaws.model.tensors import Shape
from tapelaws.ops.registry import op_of


@dataclass(frozen=True)
class Allowed:
    """The values that a field may have: the `listed` ones, or else those in a range."""

    least: float = -inf
    most: float = inf
    listed: tuple[Any, ...] = ()

    def __contains__(self, value: Any) -> bool:
        if isinstance(value, tuple | list):
            return all(entry in self for entry in value)
        return value is None or (value in self.listed if self.listed else self.least <= value <= self.most)


@dataclass(frozen=True, eq=False)
class Limits:
    min_rank: int = 0
    max_rank: int = MAX_RANK
    empty: bool = True
    max_elements: int = MAX_ELEMENTS
    broadcast: bool = True
    max_nodes: float = inf
    fields: Mapping[str, Allowed] = field(default_factory=dict)
    ops: Mapping[str, "Limits"] = field(default_factory=dict)
    """For some ops, limits that are no wider than these."""
    without: tuple[frozenset[str], ...] = ()
    """Sets of traits, none of which a case may have in full."""

    def of_op(self, op: str) -> "Limits":
        return self.ops.get(op, self)

    def concern(self, *ops: str) -> bool:
        """Whether they may rule out a case of these ops."""
        return any(op in self.ops for op in ops) or vars(replace(self, ops={})) != vars(NO_LIMITS)

    def allow(self, shape: Shape) -> bool:
        return self is NO_LIMITS or not any(self.broken_by_shape(shape))

    def broken_by_shape(self, shape: Shape) -> Iterator[str]:
        if len(shape) < self.min_rank:
            yield "min_rank"
        if len(shape) > self.max_rank:
            yield "max_rank"
        if 0 in shape and not self.empty:
            yield "empty"
        if prod(shape) > self.max_elements:
            yield "max_elements"

    def broken_by_node(self, node: Node, operands: Sequence[Shape], result: Shape) -> Iterator[str]:
        op, limits = op_of(node), self.of_op(node.op)
        for shape in (*operands, result):
            yield from limits.broken_by_shape(shape)
        if not limits.broadcast and op.broadcasts(operands):
            yield "broadcast"
        for name, allowed in limits.fields.items():
            if node.fields.get(name, op.defaults.get(name)) not in allowed:
                yield f"fields.{name}"


NO_LIMITS = Limits()
