"""Ways to plant a fault in one op, and the mutants that every op has."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import Evaluation, mutant, right
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, for_each_op
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.primitives import OnArrays, Recorded


def _given_plain_fields(op: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A planted formula knows no field that needs a feature. With one of those, the op stays right."""
    return lambda *tensors, **fields: function(
        *tensors, **{name: x for name, x in fields.items() if name not in OPS[op].features}
    )


def with_body(op: str, body: Callable[..., Any]) -> Evaluation:
    """`body` is written in ops, and so is `vjp` below. The other half of the op stays right."""

    def evaluate(ar: Arithmetic, *operands: Array, **fields: Any) -> Recorded:
        value, vjp = right(op)(ar, *operands, **fields)
        if all(x.size for x in operands) and OPS[op].features.keys().isdisjoint(fields):
            value = OnArrays(ar).value(replace(OPS[op], body=_given_plain_fields(op, body)), operands, fields)
        return value, vjp

    return evaluate


def with_derivative(op: str, vjp: Callable[..., Any]) -> Evaluation:
    def evaluate(ar: Arithmetic, *operands: Array, **fields: Any) -> Recorded:
        is_plain = OPS[op].features.keys().isdisjoint(fields)
        return OnArrays(ar).recorded(
            replace(OPS[op], vjp=_given_plain_fields(op, vjp)) if is_plain else OPS[op], operands, fields
        )

    return evaluate


def altered(
    op: str, value: Callable[[Array], Array] = np.asarray, sent: Callable[[Array], Array] = np.asarray
) -> Evaluation:
    """The right value and contributions, each passed through a function."""

    def evaluate(ar: Arithmetic, *operands: Array, **fields: Any) -> Recorded:
        y, vjp = right(op)(ar, *operands, **fields)
        return value(y), lambda g: [(position, sent(part)) for position, part in vjp(g)]

    return evaluate


def wrong_value(op: str, name: str, fault: str, body: Callable[..., Any], law: str = "") -> Evaluation:
    return mutant(name, caught_by=law or f"value.{op}", op=op, fault=fault)(with_body(op, body))


def wrong_vjp(op: str, name: str, fault: str, vjp: Callable[..., Any], law: str = "") -> Evaluation:
    return mutant(name, caught_by=law or f"vjp.{op}", op=op, fault=fault)(with_derivative(op, vjp))


def _next_float(x: Array) -> Array:
    return np.asarray(np.nextafter(x, np.inf))


@for_each_op
def _(op: Op) -> None:
    def plant(suffix: str, family: str, fault: str, faulty: Evaluation) -> None:
        mutant(f"{op.name}_{suffix}", caught_by=f"{family}.{op.name}", op=op.name, fault=fault)(faulty)

    plant("an_ulp_up", "value", "Its value is one ulp too large.", altered(op.name, _next_float))
    if op.is_differentiable:
        plant(
            "vjp_an_ulp_up", "vjp", "What it sends is an ulp too large.", altered(op.name, sent=_next_float)
        )
    else:
        plant(
            "passes_g_on", "vjp", "It sends g.", with_derivative(op.name, lambda g, y, *x, **_: [g] * len(x))
        )
    if op.has_a_meaning_law:
        plant("scaled", "meaning", "Its value is 0.1% too large.", altered(op.name, lambda y: y * 1.001))
