"""The log: every contribution that has been sent and not yet taken, newest first."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tapelaws.model.tensors import Array, Slot


class Sent(NamedTuple):
    target: int
    gradient: Array


Log: TypeAlias = list[Sent]


def accumulate(slot: Slot, gradient: Array) -> Array:
    """An empty slot takes the gradient unchanged. A full one adds it, element by element."""
    return gradient if slot is None else np.asarray(slot + gradient)


def take(log: Log, node: int, slot: Slot) -> tuple[Slot, Log]:
    """Accumulate what the log holds for `node` into `slot`, oldest first; return the rest in order."""
    for sent in reversed(log):
        if sent.target == node:
            slot = accumulate(slot, sent.gradient)
    return slot, [sent for sent in log if sent.target != node]


def gather(slots: Sequence[Slot], count: int, log: Log) -> list[Slot]:
    """Each of the first `count` slots takes what the log holds for it. The others stay as they are."""
    gathered = list(slots)
    for node in reversed(range(count)):
        gathered[node], log = take(log, node, slots[node])
    return gathered
