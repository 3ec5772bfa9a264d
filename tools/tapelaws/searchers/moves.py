"""Ways to change a tape's numbers and leave its structure. None knows of any op."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tapelaws.model.cases import Backward, TapeCase
from tapelaws.model.tensors import Array

MAX_AMOUNT = 32
# The share of its full size that a move has: some must leap, and others creep up on a narrow peak.
REACHES = (1, 1, 1 / 8, 1 / 8, 1 / 64)
SHARE_OF_ALL_TENSORS = 1 / 6


def _scaled(x: Array, pivot: float, by: float) -> Array:
    """By about 2^by. The true power would depend on the platform's libm."""
    return np.asarray(np.ldexp(x * (1 + by % 1), int(by // 1)))


def _shifted(x: Array, pivot: float, by: float) -> Array:
    return x + by / 4 * (abs(pivot) or 1)


def _gathered(x: Array, pivot: float, by: float) -> Array:
    """Towards the pivot, or away from it."""
    return pivot + _scaled(x - pivot, pivot, -by)


CHANGES = (_scaled, _shifted, _gathered)


@dataclass(frozen=True)
class Move:
    change: Callable[[Array, float, float], Array]
    elements: dict[int, Array]
    """For some of the tape's tensors, which elements change."""
    pivot: float
    """One of those elements, which gives a shift its scale and a gathering its centre."""
    reach: float


def tensors_of(case: TapeCase) -> list[Array]:
    """The sources, and then the cotangents."""
    sources = [node.fields["value"] for node in case.nodes if not node.args]
    return sources + [
        step.seed for step in case.steps if isinstance(step, Backward) and step.seed is not None
    ]


def any_move(case: TapeCase, rng: np.random.Generator) -> Move:
    """It changes all tensors, or one, or some elements of one, or a single element. The tape must have an
    element."""
    tensors = tensors_of(case)
    number = int(rng.choice([number for number, x in enumerate(tensors) if x.size]))
    x = tensors[number]
    level = x.flat[rng.integers(x.size)]
    everything, alone = np.ones(x.shape, bool), np.arange(x.size).reshape(x.shape) == rng.integers(x.size)
    choices = (everything, everything, x <= level, x >= level, rng.random(x.shape) < 0.5, alone)
    elements = {number: np.asarray(choices[rng.integers(len(choices))])}
    pivot = float(rng.choice(x[elements[number]])) if elements[number].any() else 0
    if rng.random() < SHARE_OF_ALL_TENSORS:
        elements = {number: np.ones(x.shape, bool) for number, x in enumerate(tensors)}
    change, reach = CHANGES[rng.integers(len(CHANGES))], rng.choice(REACHES) * rng.uniform(0.5, 1)
    return Move(change, elements, pivot if np.isfinite(pivot) else 0, reach)


def moved(case: TapeCase, moves: Sequence[Move], amounts: Sequence[int]) -> TapeCase:
    """An amount of 0 changes nothing. An element that would overflow stays as it is."""
    tensors = tensors_of(case)
    for move, amount in zip(moves, amounts, strict=True):
        for number, elements in move.elements.items() if amount else ():
            x = tensors[number]
            with np.errstate(all="ignore"):
                changed = move.change(x.astype(np.float64), move.pivot, amount * move.reach).astype(x.dtype)
            tensors[number] = np.where(elements & np.isfinite(changed), changed, x)
    left = iter(tensors)
    nodes = tuple(node if node.args else replace(node, fields={"value": next(left)}) for node in case.nodes)
    steps = tuple(
        replace(step, seed=next(left)) if isinstance(step, Backward) and step.seed is not None else step
        for step in case.steps
    )
    return replace(case, nodes=nodes, steps=steps)
