"""Finds out whether a backend's Muon uses its dialect's leave to iterate in bfloat16."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import Call, OptimizerCase, RuleSpec
from tapelaws.model.refusals import Refusal, Unavailable
from tapelaws.model.tensors import DTYPES, Array
from tapelaws.reference.backend import ReferenceBackend

ROUGH = np.array([[0.7, -0.3, 1.1], [0.2, 1.3, -0.9]])
POWERS_OF_TWO = np.array([[1, -0.5, 2], [0.25, 2, -1]])
"""A rounding of the gradient, or of the momentum, only scales these, and the iteration undoes a scale."""
NUDGE = 2.0**-18
"""Float32 feels this share of a gradient, and bfloat16 loses it."""
MOST_RESPONSE = 2.0**-12
"""A step that changes by more has met a rounding to fewer bits."""


def keeps_its_dtype(hello: Hello, run: Callable[[OptimizerCase], Any]) -> bool:
    """Its step follows a nudge, whatever its formula; or else it is closer to ours than bfloat16 can be."""
    if not (dtypes := [dtype for dtype in DTYPES if dtype in hello.dtypes]):
        return False

    def step(gradient: Array, run: Callable[[OptimizerCase], Any]) -> Array:
        start, calls = np.zeros((2, 3), dtypes[0]), (Call("grads", (gradient.astype(dtypes[0]),)),)
        [[after]] = run(OptimizerCase(RuleSpec("muon", {}, hello.dialect), (start,), calls, dtypes[0])).params
        return np.broadcast_to(after, (2, 3))

    right = step(POWERS_OF_TWO, lambda case: ReferenceBackend().run(hello.as_meant(case)))
    try:
        plain, nudged = step(ROUGH, run), step(ROUGH * (1 + NUDGE * np.eye(2, 3)), run)
        follows = (plain != nudged).any() and _are_close(plain, nudged)
        return bool(follows or _are_close(right, step(POWERS_OF_TWO, run)))
    except Unavailable:
        raise
    except (Refusal, ValueError):  # The laws will meet this fault too, and report it.
        return False


def _are_close(step: Array, other: Array) -> bool:
    return bool(abs(other - step).max() < MOST_RESPONSE * abs(step).max())
