"""Faults in how gradients are kept, read and emptied."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tapelaws.model.cases import Sweep
from tapelaws.model.tensors import Array, Slot
from tapelaws.mutants.registry import mutant
from tapelaws.reference.tape import ReferenceTape


@mutant("first_added_to_zero", caught_by="slot.first_moves_in")
class FirstAddedToZero(ReferenceTape):
    """An empty slot counts as +0.0, so a first contribution of -0.0 loses its sign."""

    def accumulate(self, slot: Slot, contribution: Array) -> Array:
        return super().accumulate(np.zeros_like(contribution) if slot is None else slot, contribution)


@mutant("wide_accumulator", caught_by="slot.later_ones_add")
class WideAccumulator(ReferenceTape):
    """Lasting slots are kept in float64, and rounded only when they are read."""

    def merge(self, working: Sequence[Slot]) -> None:
        super().merge([None if slot is None else slot.astype(np.float64) for slot in working])

    def grads(self, dense: bool) -> list[Slot]:
        held = zip(super().grads(dense), self.values(), strict=True)
        return [None if slot is None else slot.astype(value.dtype) for slot, value in held]


@mutant("stale_interior_gradients", caught_by="structure.merge_accumulates")
class StaleInteriorGradients(ReferenceTape):
    """A second pass starts from the interior gradients of the first, and so sends them down again."""

    def push(self, working: list[Slot], step: Sweep) -> None:
        for k, stale in enumerate(self.lasting):
            if stale is not None and self.entries[k].node.args:
                working[k], self.lasting[k] = self.accumulate(working[k], stale), None
        super().push(working, step)


@mutant("merge_clears_unreached", caught_by="structure.merge_keeps_unreached")
class MergeClearsUnreached(ReferenceTape):
    """A pass empties the lasting slots of the nodes that it does not reach."""

    def merge(self, working: Sequence[Slot]) -> None:
        super().merge(working)
        self.lasting = [
            None if new is None else slot for slot, new in zip(self.lasting, working, strict=True)
        ]


@mutant("zero_grad_only_leaves", caught_by="structure.zero_grad_empties")
class ZeroGradOnlyLeaves(ReferenceTape):
    """`zero_grad` leaves the interior gradients."""

    def zero_grad(self) -> None:
        self.lasting = [
            slot if e.node.args else None for slot, e in zip(self.lasting, self.entries, strict=True)
        ]


@mutant("zero_grad_wipes_values", caught_by="structure.zero_grad_keeps_nodes")
class ZeroGradWipesValues(ReferenceTape):
    """`zero_grad` also zeroes the interior values."""

    def zero_grad(self) -> None:
        super().zero_grad()
        self.entries = [replace(e, value=np.zeros_like(e.value)) if e.node.args else e for e in self.entries]


@mutant("zero_grad_fills_zeros", caught_by="slot.reset_then_moves_in")
class ZeroGradFillsZeros(ReferenceTape):
    """`zero_grad` fills the full slots with zeros, and does not empty them."""

    def zero_grad(self) -> None:
        self.lasting = [None if slot is None else np.zeros_like(slot) for slot in self.lasting]


@mutant("absent_reads_zeros", caught_by="slot.unset_reads_none")
class AbsentReadsZeros(ReferenceTape):
    """An empty slot always reads as zeros."""

    def grads(self, dense: bool) -> list[Slot]:
        return super().grads(dense=True)


@mutant("zeros_by_product", caught_by="slot.dense_read")
class ZerosByProduct(ReferenceTape):
    """A dense read makes its zeros as 0 * value, which keeps signs and NaNs."""

    def grads(self, dense: bool) -> list[Slot]:
        held = zip(self.lasting, self.values(), strict=True)
        return [np.asarray(0 * value) if dense and slot is None else slot for slot, value in held]
