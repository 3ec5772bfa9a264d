"""Faults in who sends what to whom, and in which order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from tapelaws.model.cases import Backward, Node, Sweep
from tapelaws.model.tensors import Array, Slot
from tapelaws.mutants.registry import mutant
from tapelaws.reference.primitives import Sent
from tapelaws.reference.tape import Entry, ReferenceTape


@mutant("dropped_contribution", caught_by="backward.chain_rule")
class DroppedContribution(ReferenceTape):
    """An operand that a node uses twice is sent only the first contribution."""

    def contributions(self, entry: Entry, gradient: Array) -> Sent:
        sent = super().contributions(entry, gradient)
        return sent[:1] if len(set(entry.node.args)) < len(entry.node.args) else sent


@mutant("doubled_contribution", caught_by="backward.chain_rule")
class DoubledContribution(ReferenceTape):
    """A node with several consumers sends its contributions once for each of them."""

    def visiting_order(self, step: Sweep) -> Iterable[int]:
        for k in super().visiting_order(step):
            yield from [k] * max(1, sum(k in entry.node.args for entry in self.entries))


@mutant("overwritten_contribution", caught_by="backward.chain_rule")
class OverwrittenContribution(ReferenceTape):
    """A contribution replaces what its slot holds."""

    def accumulate(self, slot: Slot, contribution: Array) -> Array:
        return contribution


@mutant("operands_reversed", caught_by="structure.delivery_order")
class OperandsReversed(ReferenceTape):
    """A node delivers to its last operand first."""

    def contributions(self, entry: Entry, gradient: Array) -> Sent:
        return super().contributions(entry, gradient)[::-1]


class Batched(ReferenceTape):
    """Collects each node's contributions, and adds them only when its turn comes."""

    def total(self, start: Slot, by_consumer: list[list[Array]]) -> Slot:
        raise NotImplementedError

    def push(self, working: list[Slot], step: Sweep) -> None:
        inbox: defaultdict[int, dict[int, list[Array]]] = defaultdict(dict)
        for k in reversed(range(step.count)):
            working[k] = gradient = self.total(working[k], list(inbox[k].values()))
            if gradient is not None and k >= step.floor:
                for target, part in self.contributions(self.entries[k], gradient):
                    inbox[target].setdefault(k, []).append(part)


@mutant("consumers_reversed", caught_by="backward.chain_rule")
class ConsumersReversed(Batched):
    """A node's consumers are added oldest first."""

    def total(self, start: Slot, by_consumer: list[list[Array]]) -> Slot:
        return reduce(self.accumulate, [part for parts in reversed(by_consumer) for part in parts], start)


@mutant("starting_slot_last", caught_by="sweep.chain_rule")
class StartingSlotLast(Batched):
    """A starting slot is added after the contributions."""

    def total(self, start: Slot, by_consumer: list[list[Array]]) -> Slot:
        parts = [part for parts in by_consumer for part in parts] + ([] if start is None else [start])
        return reduce(self.accumulate, parts) if parts else None


@mutant("aliased_buffers", caught_by="backward.chain_rule")
class AliasedBuffers(ReferenceTape):
    """A first contribution is kept without a copy, and later ones are added to it in place."""

    def push(self, working: list[Slot], step: Sweep) -> None:
        working[:] = [None if slot is None else slot.copy() for slot in working]  # Spare the case itself.
        super().push(working, step)

    def accumulate(self, slot: Slot, contribution: Array) -> Array:
        return contribution if slot is None else np.add(slot, contribution, out=slot)


@mutant("count_ignored", caught_by="sweep.chain_rule")
class CountIgnored(ReferenceTape):
    """The nodes from `count` up send too."""

    def visiting_order(self, step: Sweep) -> Iterable[int]:
        return super().visiting_order(replace(step, count=len(self.entries)))


@mutant("floor_ignored", caught_by="sweep.chain_rule")
class FloorIgnored(ReferenceTape):
    """The nodes below the entries send, where they should only gather."""

    def visiting_order(self, step: Sweep) -> Iterable[int]:
        return super().visiting_order(replace(step, floor=0))


@mutant("depth_limit", caught_by="backward.deep_tape")
class DepthLimit(ReferenceTape):
    """The sweep stops after 4,096 nodes."""

    def visiting_order(self, step: Sweep) -> Iterable[int]:
        return list(super().visiting_order(step))[:4096]


@mutant("seed_ignored", caught_by="structure.seeded_sweep")
class SeedIgnored(ReferenceTape):
    """A backward pass always starts from ones."""

    def starting_slots(self, step: Backward) -> tuple[Slot, ...]:
        return super().starting_slots(Backward(step.output))


@mutant("mean_seed", caught_by="backward.chain_rule")
class MeanSeed(ReferenceTape):
    """The default cotangent is 1/N in each of the output's N elements."""

    def starting_slots(self, step: Backward) -> tuple[Slot, ...]:
        slots = super().starting_slots(step)
        return tuple(s if s is None or step.seed is not None else np.asarray(s / s.size) for s in slots)


@mutant("last_node_seeded", caught_by="structure.newer_nodes_get_nothing")
class LastNodeSeeded(ReferenceTape):
    """A backward pass starts at the end of the tape, whichever output it is given."""

    def backward(self, step: Backward) -> None:
        last = len(self.entries) - 1
        super().backward(step if step.output == last else Backward(last))


@mutant("unreached_send_zeros", caught_by="structure.unreached_sends_nothing")
class UnreachedSendZeros(ReferenceTape):
    """A node with no gradient sends its VJP of zeros into slots that are full, which may add a NaN."""

    def push(self, working: list[Slot], step: Sweep) -> None:
        super().push(working, step)
        for k, entry in enumerate(self.entries):
            for target, part in (
                self.contributions(entry, np.zeros_like(entry.value)) if working[k] is None else ()
            ):
                if working[target] is not None:
                    working[target] = self.accumulate(working[target], part)


@mutant("leaf_sends_to_neighbour", caught_by="structure.sources_send_nothing")
class LeafSendsToNeighbour(ReferenceTape):
    """A leaf passes its gradient on to the node before it, if that has its shape."""

    def contributions(self, entry: Entry, gradient: Array) -> Sent:
        k = self.entries.index(entry)
        if not entry.node.args and k and self.entries[k - 1].value.shape == gradient.shape:
            return [(k - 1, gradient)]
        return super().contributions(entry, gradient)


@mutant("slots_keyed_by_shape", caught_by="structure.only_targets_change")
class SlotsKeyedByShape(ReferenceTape):
    """A contribution goes to the oldest node that has its shape."""

    def contributions(self, entry: Entry, gradient: Array) -> Sent:
        shapes = [other.value.shape for other in self.entries]
        return [(shapes.index(part.shape), part) for _, part in super().contributions(entry, gradient)]


@mutant("constants_not_inherited", caught_by="structure.constants_take_nothing")
class ConstantsNotInherited(ReferenceTape):
    """An op on constants alone takes a gradient."""

    def is_constant(self, node: Node, operands: Sequence[Entry]) -> bool:
        return node.op == "constant"


@mutant("constants_infect", caught_by="structure.frozen_operand")
class ConstantsInfect(ReferenceTape):
    """One constant operand is enough to make an op constant."""

    def is_constant(self, node: Node, operands: Sequence[Entry]) -> bool:
        return node.op == "constant" or any(operand.constant for operand in operands)


@mutant("memory_order", caught_by="structure.layout_is_invisible")
class MemoryOrder(ReferenceTape):
    """An input is read in the order of its memory, as if that were row-major."""

    def record(self, node: Node) -> None:
        if node.layout:
            value = node.stored_fields()["value"]
            node = Node(node.op, fields={**node.fields, "value": value.ravel(order="K").reshape(value.shape)})
        super().record(node)


@mutant("linear_as_one_node", caught_by="structure.linear_is_two_nodes")
class LinearAsOneNode(ReferenceTape):
    """The product inside a `linear` keeps no gradient of its own."""

    hidden = -1

    def record(self, node: Node) -> None:
        self.hidden = len(self.entries) if node.op == "linear" else self.hidden
        super().record(node)

    def merge(self, working: Sequence[Slot]) -> None:
        super().merge([None if k == self.hidden else slot for k, slot in enumerate(working)])
