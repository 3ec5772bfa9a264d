"""The balls around a tape's values and its leaves' gradients."""

from dataclasses import dataclass

import numpy as np

from tapelaws.certify.bounds.balls import Ball, Precision
from tapelaws.certify.bounds.ops import EXACT_OPS, RULES, Bounded
from tapelaws.laws.chain import constants
from tapelaws.model.cases import Backward, TapeCase


@dataclass(frozen=True)
class Enclosure:
    values: list[Ball]
    grads: dict[int, Ball]
    """Of every leaf. One that no pass reaches has exact zeros."""


def enclosure(case: TapeCase) -> Enclosure:
    with np.errstate(all="ignore"):
        exact = _in_integers(case)
        return exact or _enclosure(case, Precision.rounding(case.dtype, rescaled=True))[0]


def _in_integers(case: TapeCase) -> Enclosure | None:
    """If every order of evaluation gives the same result."""
    inputs = [node.fields["value"] for node in case.nodes if not node.args]
    inputs += [step.seed for step in _passes(case) if step.seed is not None]
    if not all(node.op in EXACT_OPS for node in case.nodes) or not all(
        (x == np.rint(x)).all() for x in inputs
    ):
        return None
    found, steps = _enclosure(case, Precision.of_integers(case.dtype))
    balls = (*found.values, *steps, *found.grads.values())
    # A share of a tie need not be an integer, so what follows from it may round.
    is_exact = all(ball.is_bounded.all() and not ball.rad.any() for ball in balls)
    return found if is_exact else None


def _passes(case: TapeCase) -> list[Backward]:
    return [step for step in case.steps if isinstance(step, Backward)]


def _enclosure(case: TapeCase, precision: Precision) -> tuple[Enclosure, list[Ball]]:
    """Also gives the gradient of each node in each pass."""
    entries: list[Bounded] = []
    for node in case.nodes:
        operands = [entries[k][0] for k in node.args]
        entries.append(
            RULES[node.op](*operands, **node.fields)
            if operands
            else (precision.given(node.fields["value"]), lambda g: [])
        )
    values, frozen, passes, visited = [value for value, _ in entries], constants(case), _passes(case), []
    grads: dict[int, Ball] = {}
    for step in passes:
        seed = np.ones(values[step.output].shape) if step.seed is None else step.seed
        working = {} if step.output in frozen else {step.output: precision.given(seed)}
        for k in reversed(range(step.output + 1)):
            if (g := working.pop(k, None)) is None:
                continue
            visited.append(g)
            if case.nodes[k].op == "leaf":
                grads[k] = grads[k] + g if k in grads else g
                continue
            # A backend may add the gradients of all passes at each node, and sweep once.
            g = (g.rounded(len(passes) - 1) if len(passes) > 1 else g).only_where(np.isfinite(values[k].rad))
            for target, sent in zip(case.nodes[k].args, entries[k][1](g), strict=True):
                if target not in frozen:
                    fitted = sent.sum_to(values[target].shape)
                    working[target] = working[target] + fitted if target in working else fitted
    leaves = [k for k, node in enumerate(case.nodes) if node.op == "leaf"]
    return Enclosure(
        values, {k: grads.get(k) or precision.given(np.zeros(values[k].shape)) for k in leaves}
    ), visited
