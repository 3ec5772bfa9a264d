"""Answers `jvp` and `hvp` on any backend that can sweep a tape."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tapelaws.drivers.tapes import check_directions
from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.ops.tape_tracing import differentiated, swept_along


def with_derivatives(case: TapeCase, run: Callable[[TapeCase], TapeResult]) -> TapeResult:
    result = run(case)
    check_directions(case)
    for name, direction in case.directions.items():
        gradient, read = differentiated(case, name, direction)
        grads = run(swept_along(gradient, direction.tangents)).grads
        if name == "hvp":
            result = replace(
                result, hvp=[grads[read[k]] if k in read else None for k in range(len(case.nodes))]
            )
        else:
            tangent, output = grads[read[direction.output]], np.asarray(result.values[direction.output])
            result = replace(result, tangent=np.zeros_like(output) if tangent is None else tangent)
    return result
