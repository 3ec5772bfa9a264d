"""Faults in what is refused, and in what a refusal leaves behind."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tapelaws.model import refusals
from tapelaws.model.cases import Backward, Node, Sweep, TapeCase, TapeResult
from tapelaws.model.tensors import Shape
from tapelaws.mutants.registry import mutant
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.reference.tape import Entry, ReferenceTape


def _with_field(node: Node, name: str, field: Any) -> Node:
    return replace(node, fields={**node.fields, name: field})


@mutant("count_checked_first", caught_by="refusal.rank")
class CountCheckedFirst(ReferenceTape):
    """The number of values is judged before the rank."""

    def check_shapes(self, node: Node, operands: Sequence[Shape]) -> None:
        if "shape" in node.fields and prod(node.fields["shape"]) != node.fields["value"].size:
            raise refusals.ValueCountMismatch("the values do not fill the shape")
        super().check_shapes(node, operands)


@mutant("sizes_in_32_bits", caught_by="refusal.capacity")
class SizesIn32Bits(ReferenceTape):
    """Extents are cut to 32 bits, and a result that then fits is accepted, as an empty tensor."""

    def record(self, node: Node) -> None:
        try:
            super().record(node)
        except refusals.CapacityExceeded:
            if any(extent % 2**32 for k in node.args for extent in self.entries[k].value.shape if extent > 1):
                raise
            super().record(Node("leaf", fields={"value": self.entries[0].value.ravel()[:0]}))


@mutant("values_recycled", caught_by="refusal.value_count")
class ValuesRecycled(ReferenceTape):
    """Values are repeated or cut off until they fill the shape."""

    def record(self, node: Node) -> None:
        try:
            super().record(node)
        except refusals.ValueCountMismatch:
            super().record(_with_field(node, "value", np.resize(node.fields["value"], node.fields["shape"])))


@mutant("refusal_empties_slots", caught_by="refusal.broadcast")
class RefusalEmptiesSlots(ReferenceTape):
    """A refused broadcast empties the gradient slots."""

    def record(self, node: Node) -> None:
        try:
            super().record(node)
        except refusals.IncompatibleBroadcast:
            self.zero_grad()
            raise


@mutant("axes_wrap_for_ever", caught_by="refusal.axis")
class AxesWrapForEver(ReferenceTape):
    """Any axis is taken modulo the rank."""

    def record(self, node: Node) -> None:
        if "axes" in node.fields:
            span = max(self.entry(node.args[0]).value.ndim, 1)
            node = _with_field(node, "axes", [axis % span for axis in node.fields["axes"]])
        super().record(node)


@mutant("duplicate_axes_merged", caught_by="refusal.duplicate_axis")
class DuplicateAxesMerged(ReferenceTape):
    """An axis that is listed twice counts once."""

    def record(self, node: Node) -> None:
        super().record(
            _with_field(node, "axes", sorted(set(node.fields["axes"]))) if "axes" in node.fields else node
        )


@mutant("negative_index_wraps", caught_by="refusal.index")
class NegativeIndexWraps(ReferenceTape):
    """A negative index counts from the end, and the bounds of a slice are clipped, as in NumPy."""

    def check_shapes(self, node: Node, operands: Sequence[Shape]) -> None:
        if "indices" in node.fields and operands[0] and min(operands[0]) > 0:
            node = _with_field(
                node, "indices", [0 if index == -1 else index for index in node.fields["indices"]]
            )
        if node.op == "slice":
            node = _with_field(_with_field(node, "start", 0), "stop", 0)
        super().check_shapes(node, operands)


@mutant("empty_maximum_is_zero", caught_by="refusal.empty_maximum")
class EmptyMaximumIsZero(ReferenceTape):
    """The maximum of no cells is zero."""

    def record(self, node: Node) -> None:
        try:
            super().record(node)
        except refusals.EmptyReduction:
            super().record(replace(node, op="sum"))


@mutant("misfit_part_dropped", caught_by="refusal.misfit")
class MisfitPartDropped(ReferenceTape):
    """`concat` leaves out a last operand that does not fit."""

    def record(self, node: Node) -> None:
        try:
            super().record(node)
        except refusals.ShapeMismatch:
            if node.op != "concat":
                raise
            super().record(replace(node, args=node.args[:-1]))


@mutant("negative_eps_taken", caught_by="refusal.setting")
class NegativeEpsTaken(ReferenceTape):
    """`layer_norm` takes any `eps`."""

    def check_shapes(self, node: Node, operands: Sequence[Shape]) -> None:
        super().check_shapes(replace(node, fields={}) if node.op == "layer_norm" else node, operands)


@mutant("permutation_completed", caught_by="refusal.permutation")
class PermutationCompleted(ReferenceTape):
    """`transpose` leaves the axes that are not listed in their places."""

    def record(self, node: Node) -> None:
        if node.op == "transpose":
            axes, rank = node.fields["axes"], self.entry(node.args[0]).value.ndim
            node = _with_field(node, "axes", (*axes, *range(len(axes), rank)))
        super().record(node)


@mutant("inner_extent_checked_first", caught_by="refusal.product_rank")
class InnerExtentCheckedFirst(ReferenceTape):
    """A product judges the inner extents before the ranks."""

    def check_shapes(self, node: Node, operands: Sequence[Shape]) -> None:
        if node.op in ("matmul", "matmul_nt"):
            super().check_shapes(node, [(1, 1, *shape)[-2:] for shape in operands])
        super().check_shapes(node, operands)


@mutant("inner_extent_unchecked", caught_by="refusal.inner_extent")
class InnerExtentUnchecked(ReferenceTape):
    """A product whose inner extents differ is silently left out."""

    def record(self, node: Node) -> None:
        with suppress(refusals.InnerDimensionMismatch):
            super().record(node)


@mutant("targets_checked_first", caught_by="refusal.logits")
class TargetsCheckedFirst(ReferenceTape):
    """Logits of any rank are read as rows of their last axis, so it is the targets that are refused."""

    def check_shapes(self, node: Node, operands: Sequence[Shape]) -> None:
        if node.op == "cross_entropy" and operands[0]:
            super().check_shapes(node, [(prod(operands[0][:-1]), operands[0][-1])])
        super().check_shapes(node, operands)


@mutant("negative_target_wraps", caught_by="refusal.targets")
class NegativeTargetWraps(ReferenceTape):
    """A target of -1 means the last class."""

    def check_shapes(self, node: Node, operands: Sequence[Shape]) -> None:
        if "targets" in node.fields:
            node = _with_field(
                node, "targets", [0 if target == -1 else target for target in node.fields["targets"]]
            )
        super().check_shapes(node, operands)


@mutant("negative_id_wraps", caught_by="refusal.unknown_node")
class NegativeIdWraps(ReferenceTape):
    """Node -1 means the last node."""

    def entry(self, k: int) -> Entry:
        return self.entries[-1] if k == -1 else super().entry(k)


@mutant("gradient_reshaped", caught_by="refusal.gradient_shape")
class GradientReshaped(ReferenceTape):
    """A gradient with the right number of cells is reshaped to fit."""

    def sweep(self, step: Sweep) -> None:
        slots = [
            slot.reshape(value.shape) if slot is not None and slot.size == value.size else slot
            for slot, value in zip(step.slots, self.values(), strict=False)
        ]
        super().sweep(replace(step, slots=tuple(slots)))


@mutant("linear_leaves_its_product", caught_by="refusal.linear_as_a_whole")
class LinearLeavesItsProduct(ReferenceTape):
    """`linear` is judged node by node, so a refused `add` leaves the product on the tape."""

    def check_shapes(self, node: Node, operands: Sequence[Shape]) -> None:
        if node.op != "linear":
            super().check_shapes(node, operands)


@mutant("newer_wiring_unchecked", caught_by="refusal.wiring")
class NewerWiringUnchecked(ReferenceBackend):
    """Only the nodes up to the output are checked for dangling operands."""

    def run_tape(self, case: TapeCase) -> TapeResult:
        try:
            return super().run_tape(case)
        except refusals.DanglingOperand:
            newest = max((step.output for step in case.steps if isinstance(step, Backward)), default=0)
            return super().run_tape(replace(case, nodes=case.nodes[: newest + 1]))
