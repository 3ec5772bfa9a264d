"""Finds out whether a backend's Muon uses its dialect's leave to iterate in bfloat16."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import Call, OptimizerCase, RuleSpec
from tapelaws.model.refusals import Refusal, Unavailable
from tapelaws.model.tensors import DTYPES

NUDGE = 2.0**-18
"""Float32 feels this share of a gradient, and bfloat16 loses it."""
MOST_RESPONSE = 2.0**-12
"""A step that changes by more has met a rounding to fewer bits."""


def keeps_its_dtype(hello: Hello, run: Callable[[OptimizerCase], Any]) -> bool:
    """No convention and no fault of its formula changes the answer."""
    if not (dtypes := [dtype for dtype in DTYPES if dtype in hello.dtypes]):
        return False
    gradient, steps = np.array([[0.7, -0.3, 1.1], [0.2, 1.3, -0.9]]), []
    for nudged in (gradient, gradient * (1 + NUDGE * np.eye(2, 3))):
        start, calls = np.zeros((2, 3), dtypes[0]), (Call("grads", (nudged.astype(dtypes[0]),)),)
        try:
            [[step]] = run(
                OptimizerCase(RuleSpec("muon", {}, hello.dialect), (start,), calls, dtypes[0])
            ).params
            steps.append(np.broadcast_to(step, (2, 3)))
        except Unavailable:
            raise
        except (Refusal, ValueError):  # The laws will meet this fault too, and report it.
            return False
    return bool(0 < abs(steps[1] - steps[0]).max() < MOST_RESPONSE * abs(steps[0]).max())
