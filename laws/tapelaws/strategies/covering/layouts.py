"""Operands and cotangents as neighbouring ops leave them, in a framework whose ops give views."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tapelaws.model.cases import TapeCase
from tapelaws.model.shapes import with_extent
from tapelaws.model.tensors import Shape
from tapelaws.strategies.covering.placements import TRIES, Placement, Placements, best
from tapelaws.strategies.covering.scenes import Scene, Situation

View = Callable[[Scene, int], int]
"""From an operand's position, the node that is that operand. For a cotangent: from the op, its consumer."""


def situations(placements: Placements) -> Iterator[Situation]:
    op = placements.op
    for rank in placements.low_and_high_rank:
        candidates = list(placements.around((3, 4, 5, 6)[-rank:] if rank else (), (2, 3), TRIES * 4))
        full = best(candidates, lambda one: (*placements.fullness(one), one.fields.get("axes") != ()))
        for position in range(len(full[0].operands) if full else 0):
            chosen = best(full, partial(_axes_that_show, position))
            for name, view, needed in _of_an_operand(chosen[0].operands[position]):
                title, tape = f"{op.operand_name(position)} {name}", partial(_with_operand, position, view)
                yield Situation(f"{title}, at rank {rank}", chosen.copy, tape, (needed,))
        if chosen := best(full, partial(_axes_that_show, -1)):
            for name, view, needed in _of_a_cotangent(chosen[0].result):
                tape = partial(_with_consumer, view)
                yield Situation(f"cotangent {name}, at rank {rank}", chosen.copy, tape, (needed,))
    yield from _single_rows(placements)


def _single_rows(placements: Placements) -> Iterator[Situation]:
    """An axis of 1 may have any stride, even in a tensor that counts as contiguous."""
    op, rank = placements.op, placements.low_and_high_rank[0]
    tape = partial(_with_operand, op.samples.main, partial(_sliced, 1))
    for axis in range(rank) if placements.has_an_axis else [0]:
        name = "one row cut from a longer one" + f", along axis {axis}" * placements.has_an_axis
        rows = list(placements.along(axis, (*[1] * (rank - 1), 4)))
        yield Situation(name, rows.copy, tape, ("slice",))


def _axes_that_show(position: int, placement: Placement) -> tuple[bool, int]:
    shape = placement.shapes[position]
    return 1 not in shape, len(shape)


def _orders(rank: int) -> Iterator[tuple[str, Shape]]:
    if rank > 1:
        yield "transposed", (*range(rank - 2), rank - 1, rank - 2)
    if rank > 3:
        yield "with channels last", (0, *range(2, rank), 1)


def _of_an_operand(shape: Shape) -> Iterator[tuple[str, View, str]]:
    for axis in range(len(shape)):
        yield f"expanded along axis {axis}", partial(_expanded, axis), "broadcast_to"
    for name, order in _orders(len(shape)):
        yield name, partial(_transposed, order), "transpose"
    if shape:
        yield "cut from longer rows", partial(_sliced, 1), "slice"
        yield "strided", partial(_sliced, 2), "slice"


def _with_operand(position: int, view: View, scene: Scene) -> TapeCase:
    count = len(scene.placement.operands)
    args = [view(scene, k) if k == position else scene.leaf(scene.operand(k)) for k in range(count)]
    return scene.swept(scene.placed(args))


def _expanded(axis: int, scene: Scene, position: int) -> int:
    shape = scene.placement.operands[position]
    x = scene.operand(position).take([0], axis)
    return scene.add("broadcast_to", scene.leaf(x), shape=shape)


def _transposed(order: Shape, scene: Scene, position: int) -> int:
    x = scene.operand(position).transpose(order).copy()
    return scene.add("transpose", scene.leaf(x), axes=tuple(np.argsort(order).tolist()))


def _sliced(step: int, scene: Scene, position: int) -> int:
    shape = scene.placement.operands[position]
    stop = 1 + step * shape[-1]
    x = scene.operand(position, with_extent(shape, -1, stop))
    fields = {"axis": len(shape) - 1, "start": 1, "stop": stop} | ({"step": step} if step > 1 else {})
    return scene.add("slice", scene.leaf(x), layout=None, **fields)


def _of_a_cotangent(shape: Shape) -> Iterator[tuple[str, View, str]]:
    """Each consumer's VJP gives such a view."""
    for axis in range(len(shape)):
        yield f"expanded along axis {axis}", partial(_consumer, "sum", axes=(axis,), keepdims=True), "sum"
    if len(shape) > 1:
        yield "expanded along every axis", Scene.total, "sum"
    for name, order in _orders(len(shape)):
        yield name, partial(_consumer, "transpose", axes=order), "transpose"
    if shape:
        yield "cut from longer rows", _concatenated, "concat"


def _with_consumer(view: View, scene: Scene) -> TapeCase:
    return scene.swept(view(scene, scene.placed()))


def _consumer(op: str, scene: Scene, y: int, **fields: object) -> int:
    return scene.add(op, y, layout=None, **fields)


def _concatenated(scene: Scene, y: int) -> int:
    return scene.add("concat", scene.beside(y), y, axis=len(scene.shapes[y]) - 1)
