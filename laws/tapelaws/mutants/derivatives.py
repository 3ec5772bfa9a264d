"""Faults in forward mode and second order."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tapelaws.model.cases import Direction, TapeCase
from tapelaws.model.tensors import Array, Slot
from tapelaws.mutants.in_one_op import with_derivative
from tapelaws.mutants.registry import mutant
from tapelaws.reference.backend import ReferenceBackend


def _with_case(change: Callable[[TapeCase], TapeCase]) -> type[ReferenceBackend]:
    """It answers `jvp` and `hvp` for another case than it is asked."""

    class Backend(ReferenceBackend):
        def run(self, case: Any) -> Any:
            result = super().run(case)
            if not (isinstance(case, TapeCase) and case.directions):
                return result
            other = super().run(change(case))
            return replace(result, tangent=other.tangent, hvp=other.hvp)

    return Backend


def _with_tangents(name: str, change: Callable[[int, Array], Slot]) -> type[ReferenceBackend]:
    def changed(direction: Direction) -> Any:
        return replace(
            direction,
            tangents=tuple(t if t is None else change(k, t) for k, t in enumerate(direction.tangents)),
        )

    return _with_case(
        lambda case: replace(
            case, **{key: changed(one) for key, one in case.directions.items() if key == name}
        )
    )


def _an_ulp_up(_: int, tangent: Array) -> Array:
    return np.asarray(np.nextafter(tangent, np.inf))


def _first_only(k: int, tangent: Array) -> Slot:
    return None if k else tangent


def slightly_off_with(op: str) -> type[ReferenceBackend]:
    """On a tape with that op, each element of a tangent or a product is 1% off, and a zero is 0.01."""

    def off(x: Slot) -> Slot:
        return None if x is None else np.where(x == 0, 0.01, x * 1.01).astype(x.dtype)

    class Backend(ReferenceBackend):
        def run(self, case: Any) -> Any:
            result = super().run(case)
            if not (isinstance(case, TapeCase) and any(node.op == op for node in case.nodes)):
                return result
            dense = [
                np.zeros_like(x) if part is None else part
                for x, part in zip(result.values, result.hvp or (), strict=False)
            ]
            return replace(result, tangent=off(result.tangent), hvp=list(map(off, dense)) or None)

    return Backend


mutant(
    "sweep_is_not_its_derivative",
    caught_by="derivatives.traced_gradient",
    op="mul",
    fault="The sweep sends a product's first contribution in two parts, and its traced derivative in one.",
)(with_derivative("mul", lambda g, y, a, b: ([g * b * 0.75, g * b * 0.25], g * a)))
for _name, _law in (("jvp", "adjoint"), ("hvp", "symmetric")):
    _fault = f"`{_name}` takes only the first node's tangent."
    mutant(f"{_name}_of_first_tangent", caught_by=f"derivatives.{_law}", fault=_fault)(
        _with_tangents(_name, _first_only)
    )
    _fault = f"`{_name}` reads each tangent an ulp too large."
    mutant(f"{_name}_an_ulp_up", caught_by=f"derivatives.{_name}_bits", fault=_fault)(
        _with_tangents(_name, _an_ulp_up)
    )
