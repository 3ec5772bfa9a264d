"""The reference tape: record, push gradients from the newest node to the oldest, merge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tapelaws.model.cases import Backward, Node, Sweep
from tapelaws.model.refusals import DtypeMismatch, ShapeMismatch, UnknownNode
from tapelaws.model.tensors import Array, Profile, Shape, Slot
from tapelaws.ops.interpreter import Vjp
from tapelaws.ops.registry import SHORTHANDS, op_of
from tapelaws.ops.tracing import written_out
from tapelaws.ops.widening import through_float32
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.environment import require_ieee_arithmetic
from tapelaws.reference.primitives import OnArrays, Recorded


@dataclass(frozen=True, eq=False)
class Entry:
    """A recorded node. Its VJP holds the operands' values as they were when it was recorded."""

    node: Node
    value: Array
    vjp: Vjp[Array]
    constant: bool


class ReferenceTape:
    def __init__(self, profile: Profile) -> None:
        require_ieee_arithmetic()
        self.arithmetic = Arithmetic(profile)
        self.entries: list[Entry] = []
        self.lasting: list[Slot] = []
        """Each node's gradient so far. A sweep works in slots of its own, and then merges them into these."""

    def entry(self, k: int) -> Entry:
        if not 0 <= k < len(self.entries):
            raise UnknownNode(f"node {k} is not on this tape of {len(self.entries)} nodes")
        return self.entries[k]

    def record(self, node: Node) -> None:
        operands = [self.entry(k) for k in node.args]
        shapes = [operand.value.shape for operand in operands]
        if len(dtypes := sorted({operand.value.dtype.name for operand in operands})) > 1:
            raise DtypeMismatch(f"one operand is {dtypes[0]} and another is {dtypes[1]}")
        op_of(node).require_no_bools(node.fields)
        self.check_shapes(node, shapes)
        if node.op in SHORTHANDS:
            for part in written_out(node, shapes, len(self.entries)):
                self.record(part)
            return
        values = [operand.value for operand in operands]
        value, vjp = through_float32(OnArrays(self.arithmetic), node.op, values, partial(self.evaluate, node))
        self.entries.append(Entry(node, np.asarray(value), vjp, self.is_constant(node, operands)))
        self.lasting.append(None)

    def check_shapes(self, node: Node, operands: Sequence[Shape]) -> None:
        op_of(node).shape(*operands, **node.fields)

    def evaluate(self, node: Node, operands: Sequence[Array]) -> Recorded:
        return OnArrays(self.arithmetic).recorded(op_of(node), operands, node.stored_fields())

    def is_constant(self, node: Node, operands: Sequence[Entry]) -> bool:
        return node.op != "leaf" and all(operand.constant for operand in operands)

    def backward(self, step: Backward) -> None:
        self.sweep(Sweep(self.starting_slots(step), count=step.output + 1))

    def starting_slots(self, step: Backward) -> tuple[Slot, ...]:
        output = self.entry(step.output).value
        cotangent = np.ones_like(output) if step.seed is None else step.seed
        return tuple(cotangent if k == step.output else None for k in range(len(self.entries)))

    def sweep(self, step: Sweep) -> None:
        self.check_slots(step)
        working = [*step.slots, *[None] * (len(self.entries) - len(step.slots))]
        self.push(working, step)
        self.merge(working)

    def push(self, working: list[Slot], step: Sweep) -> None:
        for k in self.visiting_order(step):
            if (gradient := working[k]) is not None:
                for target, contribution in self.contributions(self.entries[k], gradient):
                    working[target] = self.accumulate(working[target], contribution)

    def check_slots(self, step: Sweep) -> None:
        if len(step.slots) > len(self.entries) or not 0 <= step.floor <= step.count <= len(self.entries):
            raise UnknownNode(f"the sweep names nodes that are not on this tape of {len(self.entries)}")
        for slot, entry in zip(step.slots, self.entries, strict=False):
            if slot is not None and slot.dtype != entry.value.dtype:
                raise DtypeMismatch(f"a {slot.dtype} gradient does not fit a {entry.value.dtype} tensor")
            if slot is not None and slot.shape != entry.value.shape:
                raise ShapeMismatch(
                    f"a gradient of shape {list(slot.shape)} does not fit shape {list(entry.value.shape)}"
                )

    def visiting_order(self, step: Sweep) -> Iterable[int]:
        return reversed(range(step.floor, step.count))

    def contributions(self, entry: Entry, gradient: Array) -> list[tuple[int, Array]]:
        """What `entry` sends, as pairs of a node and a contribution. Constants are sent nothing."""
        sent = [(entry.node.args[position], np.asarray(part)) for position, part in entry.vjp(gradient)]
        return [(target, part) for target, part in sent if not self.entries[target].constant]

    def accumulate(self, slot: Slot, contribution: Array) -> Array:
        return contribution if slot is None else np.asarray(slot + contribution)

    def merge(self, working: Sequence[Slot]) -> None:
        for k, gradient in enumerate(working):
            if gradient is not None and not self.entries[k].constant:
                self.lasting[k] = self.accumulate(self.lasting[k], gradient)

    def zero_grad(self) -> None:
        self.lasting = [None] * len(self.entries)

    def values(self) -> list[Array]:
        return [entry.value for entry in self.entries]

    def grads(self, dense: bool) -> list[Slot]:
        return [
            np.zeros_like(entry.value) if dense and slot is None else slot
            for entry, slot in zip(self.entries, self.lasting, strict=True)
        ]
