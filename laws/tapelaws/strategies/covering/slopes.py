"""A gradient that is zero everywhere hides most faults, as with an exponent of 0 or an empty slice."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import Shape
from tapelaws.ops.record import Op
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies.covering.placements import Placement

RAMP: Shape = (24,)
MOST_ELEMENTS = 1024
"""A larger placement is not worth a run to find out."""


def with_a_slope(op: Op, placements: Sequence[Placement]) -> Sequence[Placement]:
    """All of them, if none has one."""

    def has_one(placement: Placement) -> bool:
        operands = [RAMP if op.samples.group == "elements" else shape for shape in placement.operands]
        is_large = max(map(prod, operands)) > MOST_ELEMENTS
        return is_large or _has_a_slope(op, tuple(operands), tuple(placement.fields.items()))

    may_be_flat = op.fields and op.samples.group in ("elements", "movement")
    return (may_be_flat and list(filter(has_one, placements))) or placements


@lru_cache(maxsize=4096)
def _has_a_slope(op: Op, operands: tuple[Shape, ...], fields: tuple[tuple[str, Any], ...]) -> bool:
    count = len(operands)
    ramps = (np.linspace(-3, 3, prod(shape)).reshape(shape) + k for k, shape in enumerate(operands))
    nodes = (
        *(Node("leaf", (), {"value": x}) for x in ramps),
        Node(op.name, tuple(range(count)), dict(fields)),
    )
    try:
        grads = ReferenceBackend().run(TapeCase(nodes, (Backward(count),), "float64")).grads
    except Refusal:  # If a user's op refuses its own samples, the random cases say so.
        return True
    return any(grad is not None and grad.any() for grad in grads[:count])
