"""Draws the fields of an op, to suit the shape of its first operand."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any, TypeAlias

from tapelaws.model.ops import OPS
from tapelaws.model.shapes import MAX_RANK
from tapelaws.model.tensors import Shape
from tapelaws.strategies.draws import Draws

Fields: TypeAlias = dict[str, Any]
EXPONENTS = (2, 3, 0, 1, -1, 2, -2, 4, 5, -3, 7)
HUGE_EXPONENTS = (31, -100, 2**24 + 1, 2**63 - 1, -(2**63))


def signed(draws: Draws, axis: int, rank: int) -> int:
    return axis - rank * draws.between(0, 1)


def some_axis(draws: Draws, x: Shape) -> int:
    return signed(draws, draws.between(0, len(x) - 1), len(x))


def _exponent(draws: Draws, x: Shape) -> Fields:
    return {"exponent": draws.pick(HUGE_EXPONENTS if draws.scope.corners and draws.one_in(16) else EXPONENTS)}


def _axes(draws: Draws, x: Shape) -> Fields:
    if not (x or draws.scope.corners) or draws.one_in(4, shrinks_to=True):
        return {}
    span = max(len(x), 1)
    axes = [signed(draws, axis, span) for axis in range(span) if draws.one_in(2)]
    return {"axes": tuple(axes[:: draws.pick((1, -1))]), "keepdims": draws.one_in(2)}


def _filled_axes(draws: Draws, x: Shape) -> Fields:
    if 0 not in x:
        return _axes(draws, x)
    return {"axes": (draws.pick([axis for axis, extent in enumerate(x) if extent]),)}


def _shape(draws: Draws, x: Shape) -> Fields:
    left, shape = prod(x), []
    for _ in range(draws.pick((0, 1, 1, 2, 2, 3, MAX_RANK - 1))):
        shape.append(draws.pick([n for n in (2, 3, 4, 5, 1) if left % n == 0]))
        left //= shape[-1]
    return {"shape": tuple(shape if left == 1 else [*shape, left])}


def _permutation(draws: Draws, x: Shape) -> Fields:
    return {"axes": tuple(signed(draws, axis, len(x)) for axis in draws.shuffled(range(len(x))[::-1]))}


def _bounds(draws: Draws, x: Shape) -> Fields:
    axis = some_axis(draws, x)
    start = draws.between(0, x[axis] // 2)
    stop = x[axis] - draws.between(0, max(x[axis] - start - 1, 0) // 2)
    if draws.one_in(12):
        start = draws.between(0, x[axis])
        stop = draws.between(0 if draws.scope.corners else start, x[axis])
    fields = {"axis": axis, "start": start, "stop": stop}
    if draws.one_in(2):
        longest = 2**63 - 1 if draws.scope.corners else 4
        fields["step"] = draws.pick((2, 2, 2, 3, 3, 1, longest))
    return fields


def _indices(draws: Draws, x: Shape) -> Fields:
    """With replacement, and often from so few that each comes many times."""
    axis = some_axis(draws, x)
    if x[axis] == 0:
        return {"axis": axis, "indices": ()}
    count, rng = draws.extent(tuple(n for k, n in enumerate(x) if k != axis % len(x))), draws.generator()
    pool = rng.permutation(x[axis])[: draws.pick((None, 2))]
    return {"axis": axis, "indices": tuple(rng.choice(pool, count + draws.pick((0, 3))).tolist())}


def _eps(draws: Draws, x: Shape) -> Fields:
    return {"eps": draws.pick((1e-3, 0.25, 1e-5, 1e-12, 0.0))} if draws.one_in(2) else {}


def _targets(draws: Draws, x: Shape) -> Fields:
    return {"targets": tuple(draws.generator().integers(max(x[1], 1), size=x[0]).tolist())}


_DRAWERS: Mapping[str, Callable[[Draws, Shape], Fields]] = {
    "pow": _exponent,
    "sum": _axes,
    "mean": _axes,
    "max": _filled_axes,
    "reshape": _shape,
    "transpose": _permutation,
    "slice": _bounds,
    "concat": lambda draws, x: {"axis": some_axis(draws, x)},
    "index_select": _indices,
    "layer_norm": _eps,
    "cross_entropy": _targets,
}


def fields_for(draws: Draws, op: str, first: Shape) -> Fields:
    """Where a backend lists the values that it takes, a drawn one that is not among them gives way."""
    fields = _DRAWERS[op](draws, first) if op in _DRAWERS else {}
    for name, allowed in draws.scope.limits.of_op(op).fields.items():
        value = fields.get(name, OPS[op].defaults.get(name, ()))
        if allowed.listed and not isinstance(value, tuple) and value not in allowed:
            fields[name] = draws.pick(allowed.listed)
    return fields
