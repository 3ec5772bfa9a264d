"""Gives bodies and derivatives a meaning: as arrays, as balls, or as the nodes of a tape."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from tapelaws.model import shapes
from tapelaws.model.cases import Program
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op
from tapelaws.ops.registry import op_of
from tapelaws.ops.tensor import Tensor

Held = TypeVar("Held", bound=Any)
"""What stands for a tensor. It has a `shape`."""
Vjp: TypeAlias = Callable[[Held], list[tuple[int, Held]]]
"""From a node's gradient to what it sends, in order: an operand's position, and a contribution."""


class Interpreter(ABC, Generic[Held]):
    @abstractmethod
    def primitive(self, op: Op, operands: Sequence[Held], fields: Fields) -> Held:
        """The defaults are filled in."""

    @abstractmethod
    def constant(self, value: Array, beside: Held) -> Held: ...

    @abstractmethod
    def summed_to(self, contribution: Held, shape: Shape) -> Held:
        """Undoes a broadcast from `shape`."""

    def dtype_of(self, held: Held) -> str:
        return str(held.dtype)

    def accumulate(self, slot: Held | None, contribution: Held) -> Held:
        return contribution if slot is None else self.call(lambda a, b: a + b, [slot, contribution], {})

    def call(self, function: Callable[..., Any], operands: Sequence[Held], fields: Fields) -> Held:
        tensors = [Tensor(self, operand) for operand in operands]
        held: Held = tensors[0].new_tensor(function(*tensors, **fields))._held
        return held

    def value(self, op: Op, operands: Sequence[Held], fields: Fields) -> Held:
        filled = {**op.defaults, **fields}
        return self.call(op.body, operands, filled) if op.body else self.primitive(op, operands, filled)

    def recorded(self, op: Op, operands: Sequence[Held], fields: Fields) -> tuple[Held, Vjp[Held]]:
        """The value and the VJP. A composite without a derivative sweeps through its body."""
        if op.body and not op.vjp:
            from tapelaws.ops.tracing import traced

            return self.played(traced(op, [x.shape for x in operands], fields).body, operands)
        y = self.value(op, operands, fields)
        return y, lambda g: list(self.sent(op, [g, y, *operands], fields))

    def sent(self, op: Op, arguments: Sequence[Held], fields: Fields) -> Iterator[tuple[int, Held]]:
        """`arguments` are those of the derivative."""
        if not op.vjp:
            return
        g, y, *operands = (Tensor(self, held) for held in arguments)
        answer = op.vjp(g, y, *operands, **{**op.defaults, **fields})
        entries = answer if isinstance(answer, tuple | list) else [answer]
        if len(entries) != len(operands):
            raise InvalidArgument(f"its derivative gives {len(entries)} entries for {len(operands)} operands")
        for position, (entry, x) in enumerate(zip(entries, operands, strict=True)):
            for part in map(
                g.new_tensor, entry if isinstance(entry, list) else [entry] * (entry is not None)
            ):
                if shapes.broadcast(part.shape, x.shape) != part.shape:
                    raise InvalidArgument(f"its derivative sends shape {list(part.shape)} to {list(x.shape)}")
                yield position, self.summed_to(part._held, x.shape)

    def played(self, body: Program, operands: Sequence[Held]) -> tuple[Held, Vjp[Held]]:
        """Each operand is sent one contribution: all that reaches it inside the body."""
        values, vjps = list(operands), dict[int, Vjp[Held]]()
        for k, node in enumerate(body.nodes, body.inputs):
            if node.args:
                value, vjps[k] = self.recorded(op_of(node), [values[arg] for arg in node.args], node.fields)
            values.append(value if node.args else self.constant(node.fields["value"], operands[0]))

        def vjp(g: Held) -> list[tuple[int, Held]]:
            slots = self.swept(body, vjps, g)[: body.inputs]
            return [(position, slot) for position, slot in enumerate(slots) if slot is not None]

        return values[body.outputs[0]], vjp

    def swept(self, body: Program, vjps: dict[int, Vjp[Held]], g: Held) -> Sequence[Held | None]:
        slots: list[Held | None] = [None] * (body.inputs + len(body.nodes))
        slots[body.outputs[0]] = g
        for k in reversed(vjps):
            for position, part in [] if (gradient := slots[k]) is None else vjps[k](gradient):
                target = body.nodes[k - body.inputs].args[position]
                slots[target] = self.accumulate(slots[target], part)
        return slots
