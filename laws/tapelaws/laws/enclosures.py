"""The balls around a tape's values and its leaves' gradients."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from tapelaws.laws.chain import constants
from tapelaws.laws.twins import passes
from tapelaws.model.balls import Ball, Precision
from tapelaws.model.cases import Backward, TapeCase
from tapelaws.model.error_models import DEFAULT_MODEL, ErrorModel
from tapelaws.model.tensors import HALF_DTYPES
from tapelaws.ops.bounds import bounded
from tapelaws.ops.interpreter import Vjp
from tapelaws.ops.registry import op_of

MOST_TERMS_SENT = 5
"""By a VJP that goes through its steps, as that of `gelu` may. The terms of a longer sum meet in float32."""


@dataclass(frozen=True)
class Enclosure:
    values: list[Ball]
    grads: dict[int, Ball]
    """Of every leaf. One that no pass reaches has exact zeros."""


def enclosure(case: TapeCase, model: ErrorModel = DEFAULT_MODEL) -> Enclosure:
    with np.errstate(all="ignore"):
        if exact := _in_integers(case, model):
            return exact
        usual = _enclosure(case, Precision.rounding(case.dtype, rescaled=True, model=model))[0]
        if not (_is_lone_op(case) and any(map(_nears_an_end, (*usual.values, *usual.grads.values())))):
            return usual
        whole = _enclosure(case, Precision.whole_range(case.dtype, model))[0]
        return Enclosure(
            list(map(_tighter, usual.values, whole.values)),
            {k: _tighter(ball, whole.grads[k]) for k, ball in usual.grads.items()},
        )


def enclosure_in(case: TapeCase, precision: Precision) -> Enclosure:
    with np.errstate(all="ignore"):
        return _enclosure(case, precision)[0]


def _is_lone_op(case: TapeCase) -> bool:
    """For a backend that takes no cotangent, the op may be multiplied by one."""
    computed = [k for k, node in enumerate(case.nodes) if node.args]
    if not all(op_of(case.nodes[k]).has_own_bound for k in computed):
        return False  # Inside a body, the factors of several ops join.
    if len(computed) != 2:
        return len(computed) == 1
    last = case.nodes[computed[1]]
    return last.op == "mul" and last.args[0] == computed[0] != last.args[1]


def _nears_an_end(ball: Ball) -> bool:
    """Whether an element is lost, or so small that underflow accounts for much of its radius."""
    is_tiny = (ball.mid != 0) & (abs(ball.mid) * ball.precision.unit < ball.precision.floor)
    return bool((is_tiny | ~ball.is_bounded).any())


def _tighter(a: Ball, b: Ball) -> Ball:
    return b.where(b.is_bounded & ~(a.is_bounded & (a.rad <= b.rad)), a)


def _in_integers(case: TapeCase, model: ErrorModel) -> Enclosure | None:
    """If every order of evaluation gives the same result, but for roundings to fewer bits than float32's."""
    inputs = [node.fields["value"] for node in case.nodes if not node.args]
    inputs += [step.seed for step in passes(case) if step.seed is not None]
    are_integers = all((x == np.rint(x)).all() for x in inputs)
    if not (are_integers and all(op_of(node).exact for node in case.nodes if node.args)):
        return None
    found, steps = _enclosure(case, Precision.of_integers(case.dtype, ErrorModel(stores_each_step=False)))
    balls = (*found.values, *steps, *found.grads.values())
    # A share of a tie need not be an integer, so what follows from it may round.
    is_exact = all(ball.is_bounded.all() and not ball.rad.any() for ball in balls)
    if is_exact and (model.arithmetic.float32_operands or not {*case.dtypes}.isdisjoint(HALF_DTYPES)):
        return _enclosure(case, Precision.of_integers(case.dtype, model))[0]
    return found if is_exact else None


def _enclosure(case: TapeCase, precision: Precision) -> tuple[Enclosure, list[Ball]]:
    """Also gives the gradient of each node in each pass."""
    entries = recorded(case, precision)
    visited = [pair for step in passes(case) for pair in _swept(case, entries, step)]
    values, grads = [value for value, _ in entries], {}
    for k, node in enumerate(case.nodes):
        if node.op == "leaf":
            arrived = [g for target, g in visited if target == k]
            grads[k] = _accumulated(arrived) if arrived else values[k].zeros()
    return Enclosure(values, grads), [g for _, g in visited]


def _accumulated(parts: list[Ball]) -> Ball:
    """In 16 bits each addition rounds. They may come in any order, and each part in several terms."""
    total = reduce(add, parts)
    if len(parts) == 1 or not total.precision.storage:
        return total
    # What a slice sends is zero outside it, and adding that rounds nothing.
    counts = (
        min(part.terms, MOST_TERMS_SENT) * (part.size > 2**16 * total.precision.floor) for part in parts
    )
    additions, storage = np.maximum(reduce(add, counts) - 2, 0), total.precision.storage
    largest = reduce(add, (part.size for part in parts))
    rounded = total.narrowed(storage, additions * storage.error_at(largest))
    return total.where(additions == 0, rounded.only_where(largest <= storage.largest))


def recorded(case: TapeCase, precision: Precision) -> list[tuple[Ball, Vjp[Ball]]]:
    entries: list[tuple[Ball, Vjp[Ball]]] = []
    for node in case.nodes:
        if node.args:
            entries.append(bounded(op_of(node), [entries[k][0] for k in node.args], node.fields))
        else:
            value = node.fields["value"]
            own = precision if value.dtype == precision.dtype else precision.in_dtype(value.dtype.name)
            entries.append((own.given(value), lambda g: []))
    return entries


def _swept(
    case: TapeCase, entries: list[tuple[Ball, Vjp[Ball]]], step: Backward
) -> Iterator[tuple[int, Ball]]:
    """Each node that the pass reaches, with its gradient."""
    values, frozen, other_passes = [value for value, _ in entries], constants(case), len(passes(case)) - 1
    output = values[step.output]
    cotangent = output.precision.given(np.ones(output.shape) if step.seed is None else step.seed)
    working = {} if step.output in frozen else {step.output: [cotangent]}
    for k in reversed(range(step.output + 1)):
        if k not in working:
            continue
        yield k, (g := _accumulated(working.pop(k)))
        if other_passes:  # A backend may add the gradients of all passes at each node, and sweep once.
            g = g.rounded(other_passes).stored()
        for position, sent in entries[k][1](g):
            if (target := case.nodes[k].args[position]) not in frozen:
                working.setdefault(target, []).append(sent)
