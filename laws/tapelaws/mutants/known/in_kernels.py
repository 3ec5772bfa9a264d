"""Faults 31 to 43. Each needs a certain situation: a mask, a long axis, a neighbour or a field."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from tapelaws.model.cases import Sweep
from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import Array, Slot
from tapelaws.mutants.known.in_ops import EVERY_OP, OF_OP, with_vjp
from tapelaws.mutants.known.kinds import kind
from tapelaws.mutants.registry import right, tape_with
from tapelaws.ops.registry import OPS
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.primitives import Recorded, Sent
from tapelaws.reference.tape import Entry, ReferenceTape

_SEVERAL_GRADIENTS = [op for op in EVERY_OP if OPS[op].most_operands > 1 and op != "sort_by"]
TILE = 16


@kind(31, "a whole tile masked", [op for op in EVERY_OP if OPS[op].samples.mask and op != "where"], OF_OP)
def whole_tile_masked(op: str) -> Any:
    """If the first 16 logits of a row are all -inf, the result is NaN."""

    def evaluate(ar: Arithmetic, *operands: Array, **fields: Any) -> Recorded:
        (value, vjp), rows = right(op)(ar, *operands, **fields), np.atleast_1d(operands[-1])
        is_hit = rows.shape[-1] > TILE and (rows[..., :TILE] == -np.inf).all(-1).any()
        return value * np.nan if is_hit else value, vjp

    return evaluate


@kind(32, "a long inner axis", [op for op in EVERY_OP if OPS[op].samples.spanning], OF_OP)
def long_inner_axis(op: str) -> Any:
    """A product takes one term too many if it has over 32,768 terms, and 16 rows and columns or more."""

    class ReadsPastTheEnd(Arithmetic):
        def matmul(self, a: Array, b: Array) -> Array:
            if a.shape[-1] <= 2**15 or min(a.shape[-2], b.shape[-1]) < TILE:
                return super().matmul(a, b)
            return np.asarray(a @ b + a[..., :1] @ b[..., :1, :])

    return right(op, ReadsPastTheEnd)


@kind(33, "an expanded cotangent", [op for op in EVERY_OP if OPS[op].samples.group != "losses"], OF_OP)
def expanded_cotangent(op: str) -> Any:
    """Of a cotangent that comes straight from a sum, the VJP finds only the first element."""

    class Tape(ReferenceTape):
        def contributions(self, entry: Entry, gradient: Array) -> Sent:
            k = self.entries.index(entry)
            consumers = [other for other in self.entries if k in other.node.args]
            is_expanded = [one.node.op for one in consumers] in (["sum"], ["mean"])
            if entry.node.op == op and is_expanded and consumers[0].value.size < gradient.size:
                gradient = np.where(np.arange(gradient.size).reshape(gradient.shape), 0, gradient)
            return super().contributions(entry, gradient)

    return Tape


@kind(34, "a constant operand", _SEVERAL_GRADIENTS, OF_OP)
def constant_operand(op: str) -> Any:
    """If the first operand needs no gradient and all the others do, theirs are left unwritten."""

    class Tape(ReferenceTape):
        def contributions(self, entry: Entry, gradient: Array) -> Sent:
            constant = [position for position, k in enumerate(entry.node.args) if self.entries[k].constant]
            return [] if entry.node.op == op and constant == [0] else super().contributions(entry, gradient)

    return Tape


@kind(35, "equal leaves merge", [op for op in EVERY_OP if 0 in OPS[op].samples.ranks and op != "var"], OF_OP)
def equal_leaves_merge(op: str) -> Any:
    """0-d leaves of one value that the op is given become one node."""

    class Tape(ReferenceTape):
        def grads(self, dense: bool) -> list[Slot]:
            own, merged = super().grads(dense), super().grads(dense)
            given = {k for entry in self.entries if entry.node.op == op for k in entry.node.args}
            leaves = [
                k for k in given if self.entries[k].node.op == "leaf" and not self.entries[k].value.ndim
            ]
            for k in leaves:
                parts = [own[twin] for twin in leaves if self.entries[twin].value == self.entries[k].value]
                if sent := [part for part in parts if part is not None]:
                    merged[k] = np.asarray(np.sum(sent))
            return merged

    return Tape


def _overwriting(op: str, buffer: Callable[[Array, Sequence[Array]], Array]) -> type[ReferenceTape]:
    """Once the VJP has its results, it fills that buffer with ones."""

    def evaluate(ar: Arithmetic, *operands: Array, **fields: Any) -> Recorded:
        value, vjp = right(op)(ar, *operands, **fields)

        def overwriting(g: Array) -> Sent:
            sent = [(position, np.array(part)) for position, part in vjp(g)]
            buffer(g, operands)[...] = 1
            return sent

        return np.array(value), overwriting

    class Tape(tape_with({op: evaluate})):  # type: ignore[misc]
        def push(self, working: list[Slot], step: Sweep) -> None:
            working[:] = [None if slot is None else slot.copy() for slot in working]  # Spare the case itself.
            super().push(working, step)

    return Tape


@kind(36, "the VJP overwrites its operand", EVERY_OP, OF_OP)
def overwrites_its_operand(op: str) -> Any:
    """The VJP writes over its last operand, which an older node may have saved."""
    return _overwriting(op, lambda g, operands: operands[-1])


@kind(37, "the VJP overwrites its cotangent", [op for op in EVERY_OP if op != "add"], OF_OP)
def overwrites_its_cotangent(op: str) -> Any:
    """The VJP writes over its cotangent, which an addition may have sent to another node too."""
    return _overwriting(op, lambda g, operands: g)


_STRETCHING = [op for op in _SEVERAL_GRADIENTS if OPS[op].samples.own_axes is not None]


@kind(38, "an empty axis against 1", [*_STRETCHING, "broadcast_to"], OF_OP)
def empty_against_one(op: str) -> Any:
    """The VJP raises where an extent of 1 was broadcast to 0."""

    class Raises(Arithmetic):
        def sum_to(self, x: Array, shape: Sequence[int]) -> Array:
            if (0, 1) in zip(x.shape[::-1], shape[::-1], strict=False):
                raise ValueError(f"cannot sum shape {list(x.shape)} to {list(shape)}")
            return super().sum_to(x, tuple(shape))

    return right(op, Raises)


@kind(39, "zero to the power zero", ["power", "pow"], OF_OP)
def zero_to_the_zero(op: str) -> Any:
    """The gradient of the base is NaN where it and the exponent are both 0."""

    def evaluate(ar: Arithmetic, base: Array, *others: Array, **fields: Any) -> Recorded:
        value, vjp = right(op)(ar, base, *others, **fields)
        is_hit = ar.sum_to(np.asarray((base == 0) & (value == 1), base.dtype), base.shape) > 0
        return value, lambda g: [(k, part if k else np.where(is_hit, np.nan, part)) for k, part in vjp(g)]

    return evaluate


@kind(40, "a permutation for its inverse", ["sort", "sort_by", "transpose"], OF_OP)
def permutation_for_its_inverse(op: str) -> Any:
    """The VJP moves the cotangent as the op moved its operand, and not back."""

    def onwards(vjp: Callable[[Array], Sent], g: Array, _: Sequence[Array]) -> Sent:
        lands_at = vjp(np.arange(g.size, dtype=g.dtype).reshape(g.shape))[0][1]
        return [(0, g.ravel()[np.argsort(lands_at, axis=None)].reshape(lands_at.shape))]

    return with_vjp(op, onwards)


@kind(41, "the fill value leaks", ["where", "slice_scatter", "clamp", "maximum", "minimum"], OF_OP)
def fill_value_leaks(op: str) -> Any:
    """Where the op has replaced an element, the gradient there is the replacement."""

    def evaluate(ar: Arithmetic, *operands: Array, **fields: Any) -> Recorded:
        (value, vjp), main = right(op)(ar, *operands, **fields), OPS[op].samples.main
        if operands[main].shape != value.shape:
            return value, vjp
        is_replaced = dict(vjp(np.ones_like(value)))[main] == 0
        return value, lambda g: [(k, np.where(is_replaced, value, x) if k == main else x) for k, x in vjp(g)]

    return evaluate


@kind(42, "an operand gets no gradient", _SEVERAL_GRADIENTS, OF_OP)
def operand_gets_no_gradient(op: str) -> Any:
    """The last operand that the op can take, or the third of any number, is sent nothing."""
    last = min(OPS[op].most_operands, max(OPS[op].arity + 1, 3)) - 1
    return with_vjp(op, lambda vjp, g, _: [(position, part) for position, part in vjp(g) if position != last])


# No VJP depends on the first two, and without the others the operands do not fit.
_UNPLANTABLE = ("*.keepdims", "pad.value", "*.groups", "slice_scatter.step")
_FIELDS = [f"{op}.{name}" for op in EVERY_OP for name in OPS[op].defaults]
_FIELDS = [place for place in _FIELDS if not any(fnmatchcase(place, one) for one in _UNPLANTABLE)]


@kind(43, "the VJP ignores a field", _FIELDS, OF_OP)
def vjp_ignores_a_field(place: str) -> Any:
    """The VJP is that of the field's default. Each optional field of each op is a place."""
    op, ignored = place.split(".")

    def evaluate(ar: Arithmetic, *operands: Array, **fields: Any) -> Recorded:
        value, vjp = right(op)(ar, *operands, **fields)
        others = {name: x for name, x in fields.items() if name != ignored}
        with suppress(Refusal):
            shape = OPS[op].shape(*(x.shape for x in operands), **others)
            usual = right(op)(ar, *operands, **others)[1]
            return value, lambda g: usual(np.resize(g, shape))
        return value, vjp

    return tape_with({op: evaluate})
