"""Faults 1 to 15, in tapes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tapelaws.model.cases import Backward, Sweep
from tapelaws.model.tensors import Array, Shape, Slot
from tapelaws.mutants import rows
from tapelaws.mutants.elementwise import flushed
from tapelaws.mutants.in_one_op import altered, with_body, with_derivative
from tapelaws.mutants.known.kinds import kind
from tapelaws.mutants.movement import scattering
from tapelaws.mutants.registry import Evaluation, right
from tapelaws.mutants.sums import BroadcastAveraged
from tapelaws.ops import Tensor
from tapelaws.ops.fields import Fields
from tapelaws.ops.library.indexing import flat_positions
from tapelaws.ops.library.pools import max_of_windows
from tapelaws.ops.library.sum import spread, terms_in_each
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, computed
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.primitives import OnArrays, Recorded, Sent
from tapelaws.reference.tape import ReferenceTape

_OURS = [op for op in computed() if op.is_built_in and op.is_differentiable]
EVERY_OP = [op.name for op in _OURS]
_WITH_PARTNERS = [op for op in _OURS if op.arity > 1]
BROADCASTING = [op.name for op in _WITH_PARTNERS if op.samples.own_axes is not None or op in computed("rows")]
_REDUCING = [
    op.name
    for op in computed("sums", "losses", "rows")
    if op in _OURS and op.name not in ("max", "min", "prod")
]
_INDEXING = ["index_select", "scatter_add", "gather", "pad", "attention", "conv", "conv_transpose"]
_INDEXING += [op.name for op in computed("windows") if op in _OURS]
OF_OP = "op.{}"


def _interpreted_by(interpreter: type[OnArrays], op: Op) -> Evaluation:
    """For a fault in a part of the op's body."""
    return lambda ar, *operands, **fields: interpreter(ar).recorded(op, operands, fields)


def with_vjp(
    op: str, change: Callable[[Callable[[Array], Sent], Array, Sequence[Array]], Sent]
) -> Evaluation:
    def evaluate(ar: Arithmetic, *operands: Array, **fields: Any) -> Recorded:
        value, vjp = right(op)(ar, *operands, **fields)
        return value, lambda g: change(vjp, g, operands)

    return evaluate


def with_delivery(op: str, deliver: Callable[[Slot, Array], Array]) -> type[ReferenceTape]:
    class Tape(ReferenceTape):
        def push(self, working: list[Slot], step: Sweep) -> None:
            working[:] = [None if slot is None else slot.copy() for slot in working]  # Spare the case itself.
            for k in self.visiting_order(step):
                if (gradient := working[k]) is not None:
                    entry, before = self.entries[k], list(working)
                    for target, part in self.contributions(entry, gradient):
                        is_faulty = entry.node.op == op and before[target] is not None
                        working[target] = (deliver if is_faulty else self.accumulate)(working[target], part)

    return Tape


@kind(1, "same operand twice", EVERY_OP, OF_OP)
def same_operand_twice(op: str) -> Any:
    """The op sends nothing to an operand that already holds a gradient."""
    return with_delivery(op, lambda held, part: np.asarray(held))


@kind(2, "diamond", EVERY_OP, OF_OP)
def diamond(op: str) -> Any:
    """The op sends its total once for each of its consumers."""

    class Tape(ReferenceTape):
        def visiting_order(self, step: Sweep) -> list[int]:
            uses = Counter(arg for entry in self.entries for arg in set(entry.node.args))
            times = [max(uses[k], 1) if entry.node.op == op else 1 for k, entry in enumerate(self.entries)]
            return [k for k in super().visiting_order(step) for _ in range(times[k])]

    return Tape


@kind(3, "aliased buffers", EVERY_OP, OF_OP)
def aliased_buffers(op: str) -> Any:
    """The op adds in place, into a buffer that an addition has passed to both its operands."""
    return with_delivery(op, lambda held, part: np.add(np.asarray(held), part, out=held))


@kind(4, "second backward", EVERY_OP, OF_OP)
def second_backward(op: str) -> Any:
    """The op keeps its gradient, and sends it down again in the next pass."""

    class Tape(ReferenceTape):
        def starting_slots(self, step: Backward) -> tuple[Slot, ...]:
            slots = zip(super().starting_slots(step), self.lasting, self.entries, strict=True)
            return tuple(
                self.accumulate(fresh, kept) if entry.node.op == op and kept is not None else fresh
                for fresh, kept, entry in slots
            )

    return Tape


@kind(5, "deep tape", ["sweep"], "tape.depth")
def deep_tape(_: str) -> Any:
    """The nodes are ordered by recursion, one frame for each."""

    class Tape(ReferenceTape):
        def visiting_order(self, step: Sweep) -> Any:
            depths: list[int] = []
            for entry in self.entries:
                depths.append(1 + max((depths[arg] for arg in entry.node.args), default=0))
            if max(depths) > 1000:
                raise RecursionError("maximum recursion depth exceeded")
            return super().visiting_order(step)

    return Tape


@kind(6, "unreached node", EVERY_OP, OF_OP)
def unreached_node(op: str) -> Any:
    """The sweep aborts at a node of the op that has no gradient."""

    class Tape(ReferenceTape):
        def push(self, working: list[Slot], step: Sweep) -> None:
            super().push(working, step)
            for k in self.visiting_order(step):
                if working[k] is None and self.entries[k].node.op == op and not self.entries[k].constant:
                    raise KeyError(f"node {k} has no gradient")

    return Tape


@kind(7, "broadcast reduction", BROADCASTING, OF_OP)
def broadcast_reduction(op: str) -> Any:
    """The gradient of a broadcast operand is averaged over its copies."""
    return right(op, BroadcastAveraged)


@kind(8, "tile edge", EVERY_OP, OF_OP)
def tile_edge(op: str) -> Any:
    """Along an axis of more than 1024, the VJP leaves out what does not fill a last block of two."""

    def trimmed(x: Array) -> Array:
        x = np.array(x)
        for axis in (axis for axis, extent in enumerate(x.shape) if extent > 1024 and extent % 2):
            x.swapaxes(0, axis)[-1] = 0
        return x

    return with_vjp(op, lambda vjp, g, _: [(position, trimmed(part)) for position, part in vjp(trimmed(g))])


@kind(9, "ties in max", ["max", "min", "maximum", "minimum", "max_pool"], OF_OP)
def ties_in_max(op: str) -> Any:
    """Each element that equals the maximum, or the minimum, is sent the whole gradient."""

    class TiesTakeAll(OnArrays):
        def sent(self, one: Op, arguments: Sequence[Array], fields: Fields) -> Iterator[tuple[int, Array]]:
            return super().sent(replace(one, vjp=all_to_each.get(one.name, one.vjp)), arguments, fields)

    def to_each_operand(g: Tensor, y: Tensor, *operands: Tensor) -> list[Tensor]:
        return [x.equal(y).where(g, 0) for x in operands]

    all_to_each: dict[str, Any] = {
        "max": rows.all_to_each_tie,
        "maximum": to_each_operand,
        "minimum": to_each_operand,
    }
    return _interpreted_by(
        TiesTakeAll, replace(OPS[op], body=max_of_windows) if op == "max_pool" else OPS[op]
    )


@kind(10, "duplicate indices", [*_INDEXING, "broadcast_to", *BROADCASTING], OF_OP)
def duplicate_indices(op: str) -> Any:
    """Where one element was read several times, the VJP stores and does not add, so only the last read
    counts."""

    class LastCopyWins(Arithmetic):
        def sum_to(self, x: Array, shape: Shape) -> Array:
            padded = (1,) * (x.ndim - len(shape)) + shape
            last = tuple(slice(-1, None) if extent == 1 else slice(None) for extent in padded)
            return super().sum_to(np.asarray(x[last]), shape)

    class Stores(OnArrays):
        def primitive(self, one: Op, operands: Sequence[Array], fields: Fields) -> Array:
            if one.name != "scatter_add":
                return super().primitive(one, operands, fields)
            (base, source), stored = operands, np.zeros_like(operands[0])
            stored.flat[flat_positions(base.shape, source.shape, **fields)] = source.ravel()
            return np.asarray(base + stored)

    return _interpreted_by(Stores, OPS[op]) if op in _INDEXING else right(op, LastCopyWins)


@kind(
    11, "singular point", [op for op in EVERY_OP if not OPS[op].samples.domain and op != "reciprocal"], OF_OP
)
def singular_point(op: str) -> Any:
    """The VJP divides by its operand, so it is NaN at an exact zero where the true slope is finite."""
    return with_vjp(
        op, lambda vjp, g, operands: [(at, np.where(operands[at] == 0, np.nan, part)) for at, part in vjp(g)]
    )


_WITH_AN_OFFSET = [op for op in EVERY_OP if {"offsets", "variance"} & {*OPS[op].samples.hazards}]


@kind(12, "large logits", _WITH_AN_OFFSET, OF_OP)
def large_logits(op: str) -> Any:
    """A large common offset is taken off only after it has rounded the small terms away."""

    def variance(x: Tensor, axes: Any, keepdims: bool, correction: int) -> Tensor:
        count = terms_in_each(x.shape, axes)
        return ((x * x).sum(axes, keepdims) - x.sum(axes, keepdims) ** 2 / count) / max(count - correction, 0)

    def through_the_result(g: Tensor, y: Tensor, x: Tensor, axes: Any, keepdims: bool) -> Tensor:
        return spread(g, x.shape, axes) * (x - spread(y, x.shape, axes)).exp()

    class InOnePass(OnArrays):
        def value(self, one: Op, operands: Sequence[Array], fields: Fields) -> Array:
            faulty = replace(one, body=rows.variance_in_one_pass) if one.name == "layer_norm" else one
            return super().value(faulty, operands, fields)

    bodies: dict[str, Callable[..., Any]] = {
        "cross_entropy": rows.offset_added_back,
        "softmax": lambda x: rows.log_softmax_with_its_offset(x).exp(),
        "log_softmax": rows.log_softmax_with_its_offset,
        "var": variance,
        "mse_loss": lambda a, b: ((a * a - 2 * a * b) + b * b).mean(),
    }
    if op == "logsumexp":
        return with_derivative(op, through_the_result)
    return with_body(op, bodies[op]) if op in bodies else _interpreted_by(InOnePass, OPS[op])


@kind(13, "non-determinism", [*BROADCASTING, *_REDUCING, "index_select"], OF_OP, shows_as="repeatable")
def non_determinism(op: str) -> Any:
    """The op's sums take their terms in an order that changes from run to run."""
    rng = np.random.default_rng()

    class Shuffled(Arithmetic):
        def total(self, terms: Array) -> Array:
            return super().total(rng.permuted(terms, axis=-1))

        def matmul(self, a: Array, b: Array) -> Array:
            order = rng.permutation(a.shape[-1])
            return super().matmul(a[..., order], b[..., order, :])

    shuffled_reads = scattering(lambda indices: rng.permutation(len(indices)))
    return shuffled_reads if op == "index_select" else right(op, Shuffled)


@kind(14, "flush to zero", EVERY_OP, OF_OP, shows_as="convention")
def flush_to_zero(op: str) -> Any:
    """The op's subnormal results become zero."""
    return altered(op, flushed, flushed)


@kind(15, "micro-batches", ["mean", *(op.name for op in computed("losses") if op in _OURS)], OF_OP)
def micro_batches(op: str) -> Any:
    """The rows are split unevenly, and the gradient is that of the mean of the two parts' means."""

    def reweighted(vjp: Callable[[Array], Sent], g: Array, _: Sequence[Array]) -> Sent:
        def by_row(part: Array) -> Array:
            if part.ndim == 0 or len(part) < 3 or g.size > 1:
                return part
            rows = len(part)
            return np.asarray(
                (part.T * np.array([rows / 2] + [rows / 2 / (rows - 1)] * (rows - 1), part.dtype)).T
            )

        return [(position, by_row(np.asarray(part))) for position, part in vjp(g)]

    return with_vjp(op, reweighted)
