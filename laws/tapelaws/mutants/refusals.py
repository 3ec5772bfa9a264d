"""Faults in which errors are raised, and in what an error leaves behind."""

from collections.abc import Callable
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

Lenience = Callable[[ReferenceTape, Node], Node | None]


def lenient(law: str, error: type[refusals.Refusal]) -> Callable[[Lenience], object]:
    """Where a node should raise `error`, the decorated function gives another one to record in its place."""

    def register(instead: Lenience) -> object:
        class Tape(ReferenceTape):
            def record(self, node: Node) -> None:
                try:
                    super().record(node)
                except error:
                    if other := instead(self, node):
                        super().record(other)

        return mutant(instead.__name__, caught_by=f"refusal.{law}", fault=instead.__doc__ or "")(Tape)

    return register


def _with(node: Node, **fields: Any) -> Node:
    """Only the fields that it has are changed."""
    return replace(node, fields={name: fields.get(name, old) for name, old in node.fields.items()})


def _shape(tape: ReferenceTape, node: Node, position: int = 0) -> Shape:
    return tape.entry(node.args[position]).value.shape


@lenient("rank", refusals.RankExceeded)
def count_checked_first(tape: ReferenceTape, node: Node) -> Node:
    """The number of values is judged before the rank."""
    if not node.args and "shape" in node.fields and prod(node.fields["shape"]) != node.fields["value"].size:
        raise refusals.ValueCountMismatch("the values do not fill the shape")
    return node


@lenient("capacity", refusals.CapacityExceeded)
def sizes_in_32_bits(tape: ReferenceTape, node: Node) -> Node:
    """Extents are cut to 32 bits, and a result that then fits is accepted, as an empty tensor."""
    if any(extent % 2**32 for k in node.args for extent in tape.entries[k].value.shape if extent > 1):
        return node
    return Node("leaf", fields={"value": tape.entries[0].value.ravel()[:0]})


@lenient("value_count", refusals.ValueCountMismatch)
def values_recycled(tape: ReferenceTape, node: Node) -> Node:
    """Values are repeated or cut off until they fill the shape."""
    return node if node.args else _with(node, value=np.resize(node.fields["value"], node.fields["shape"]))


@lenient("broadcast", refusals.IncompatibleBroadcast)
def refusal_empties_slots(tape: ReferenceTape, node: Node) -> Node:
    """A broadcast that fails empties the gradient slots."""
    tape.zero_grad()
    return node


@lenient("axis", refusals.AxisOutOfBounds)
def axes_wrap_for_ever(tape: ReferenceTape, node: Node) -> Node:
    """Any axis is taken modulo the rank."""
    return _with(node, axes=[axis % max(len(_shape(tape, node)), 1) for axis in node.fields.get("axes", ())])


@lenient("duplicate_axis", refusals.DuplicateAxis)
def duplicate_axes_merged(tape: ReferenceTape, node: Node) -> Node:
    """An axis that is listed twice counts once."""
    return _with(node, axes=sorted(set(node.fields["axes"])))


@lenient("index", refusals.IndexOutOfRange)
def negative_index_wraps(tape: ReferenceTape, node: Node) -> Node:
    """A negative index counts from the end, as in NumPy."""
    extent = _shape(tape, node)[node.fields["axis"]]
    return _with(node, indices=[index + extent * (index < 0) for index in node.fields.get("indices", ())])


@lenient("empty_maximum", refusals.EmptyReduction)
def empty_maximum_is_zero(tape: ReferenceTape, node: Node) -> Node:
    """The maximum of no elements is zero."""
    return replace(node, op="sum")


@lenient("misfit", refusals.ShapeMismatch)
def misfit_part_dropped(tape: ReferenceTape, node: Node) -> Node:
    """`concat` leaves out a last operand that does not fit."""
    return replace(node, args=node.args[:-1]) if node.op == "concat" else node


@lenient("setting", refusals.InvalidArgument)
def negative_eps_taken(tape: ReferenceTape, node: Node) -> Node:
    """An `eps` that is out of range counts as zero."""
    return _with(node, eps=0.0)


@lenient("permutation", refusals.RankMismatch)
def permutation_completed(tape: ReferenceTape, node: Node) -> Node:
    """`transpose` leaves the axes that are not listed in their places."""
    axes = node.fields.get("axes", ())
    return _with(node, axes=(*axes, *range(len(axes), len(_shape(tape, node)))))


@lenient("product_rank", refusals.RankMismatch)
def inner_extent_checked_first(tape: ReferenceTape, node: Node) -> Node:
    """A product judges the inner extents before the ranks."""
    tape.check_shapes(node, [(1, 1, *_shape(tape, node, k))[-2:] for k in range(len(node.args))])
    return node


@lenient("inner_extent", refusals.InnerDimensionMismatch)
def inner_extent_unchecked(tape: ReferenceTape, node: Node) -> None:
    """A product whose inner extents differ is silently left out."""


@lenient("logits", refusals.NotLogits)
def targets_checked_first(tape: ReferenceTape, node: Node) -> Node:
    """Logits of any rank are read as rows of their last axis, so it is the targets that raise."""
    *rows, classes = _shape(tape, node) or (1,)
    tape.check_shapes(node, [(prod(rows), classes)])
    return node


@lenient("targets", refusals.TargetOutOfRange)
def negative_target_wraps(tape: ReferenceTape, node: Node) -> Node:
    """A target of -1 means the last class."""
    return _with(node, targets=[_shape(tape, node)[1] - 1 if k == -1 else k for k in node.fields["targets"]])


@mutant("negative_id_wraps", caught_by="refusal.unknown_node")
class NegativeIdWraps(ReferenceTape):
    """Node -1 means the last node."""

    def entry(self, k: int) -> Entry:
        return self.entries[-1] if k == -1 else super().entry(k)


@mutant("gradient_reshaped", caught_by="refusal.gradient_shape")
class GradientReshaped(ReferenceTape):
    """A gradient with the right number of elements is reshaped to fit."""

    def sweep(self, step: Sweep) -> None:
        slots = [
            slot.reshape(value.shape) if slot is not None and slot.size == value.size else slot
            for slot, value in zip(step.slots, self.values(), strict=False)
        ]
        super().sweep(replace(step, slots=tuple(slots)))


@lenient("linear_as_a_whole", refusals.IncompatibleBroadcast)
def linear_leaves_its_product(tape: ReferenceTape, node: Node) -> Node:
    """`linear` is judged node by node, so an `add` that fails leaves the product on the tape."""
    if node.op == "linear":
        tape.record(Node("matmul_nt", node.args[:2]))
    return node


@mutant("newer_wiring_unchecked", caught_by="refusal.wiring")
class NewerWiringUnchecked(ReferenceBackend):
    """Only the nodes up to the output are checked for dangling operands."""

    def run_tape(self, case: TapeCase) -> TapeResult:
        try:
            return super().run_tape(case)
        except refusals.DanglingOperand:
            newest = max((step.output for step in case.steps if isinstance(step, Backward)), default=0)
            return super().run_tape(replace(case, nodes=case.nodes[: newest + 1]))
