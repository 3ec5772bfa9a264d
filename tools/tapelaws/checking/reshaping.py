"""Tapes like a given one, whose tensors have other shapes. Fields and cotangents are made to fit them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import starmap
from math import prod
from typing import Any

import numpy as np

from tapelaws.drivers.tapes import shapes_of
from tapelaws.laws.twins import with_directions, with_node
from tapelaws.model.cases import Backward, Direction, Node, Step, Sweep, TapeCase, dtypes_of
from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import Array, Shape, Slot
from tapelaws.ops.registry import OPS, op_of

MAX_NODES = 100
FEW = 8


def sources_of(case: TapeCase) -> dict[int, Array]:
    return {k: node.fields["value"] for k, node in enumerate(case.nodes) if not node.args}


def with_tensors(
    case: TapeCase, change: Callable[[Array], Array], only: int | None = None, gone: int | None = None
) -> Iterator[TapeCase]:
    """Changes every source and cotangent, or `only` one source. It gives nothing if no valid tape comes of
    that.

    `gone` is the axis, counted from the last, that the change removes.
    """
    with suppress(Refusal):
        before, nodes, shapes = shapes_of(case), list[Node](), list[Shape]()
        for k, node in enumerate(case.nodes):
            if node.args:
                node = replace(node, fields=_refitted(node, before[node.args[0]], shapes[node.args[0]], gone))
            elif only in (None, k):
                value = np.asarray(change(node.fields["value"]))
                keeps_layout = value.ndim == node.fields["value"].ndim
                node = replace(node, fields={"value": value}, layout=node.layout if keeps_layout else None)
            nodes.append(node)
            shapes.append(op_of(node).shape(*(shapes[arg] for arg in node.args), **node.fields))
        steps = tuple(_with_cotangent(step, shapes, change) for step in case.steps)
        yield replace(case, nodes=tuple(nodes), steps=steps)


def with_own_dtypes(case: TapeCase) -> TapeCase:
    """Each tensor in its node's dtype, as it would be once the case is saved. Cutting out a cast changes
    those."""

    def source(old: Node) -> Node:
        return replace(
            old, fields={**old.fields, "value": old.fields["value"].astype(case.dtype, copy=False)}
        )

    def fitted(k: int, x: Slot) -> Slot:
        return x if x is None or not 0 <= k < len(dtypes) else x.astype(dtypes[k], copy=False)

    def step(old: Step) -> Step:
        if isinstance(old, Sweep):
            return replace(old, slots=tuple(starmap(fitted, enumerate(old.slots))))
        return replace(old, seed=fitted(old.output, old.seed)) if isinstance(old, Backward) else old

    with np.errstate(all="ignore"):
        dtypes = dtypes_of(nodes := tuple(node if node.args else source(node) for node in case.nodes))
        return replace(case, nodes=nodes, steps=tuple(map(step, case.steps)))


def with_fitting_directions(case: TapeCase) -> TapeCase:
    """Tangents follow their leaves, whatever has been done to the tape. An invalid one stays as it is."""

    def fitted(x: Slot, k: int) -> Slot:
        with np.errstate(over="ignore"):
            return None if x is None else np.resize(x if x.size else 1, shapes[k]).astype(case.dtypes[k])

    def direction(old: Direction) -> Direction:
        given = defaultdict(lambda: None, enumerate(old.tangents))
        tangents = (fitted(given[k], k) if node.op == "leaf" else None for k, node in enumerate(case.nodes))
        return Direction(old.output, tuple(tangents), fitted(old.seed, old.output))

    with suppress(Refusal, IndexError):
        shapes = shapes_of(case)
        return with_directions(case, direction)
    return case


def with_fitting_cotangents(case: TapeCase) -> Iterator[TapeCase]:
    """An invalid tape stays as it is, since some laws are about those."""
    try:
        shapes = shapes_of(case)
    except Refusal:
        yield case
    else:
        yield replace(case, steps=tuple(_with_cotangent(step, shapes, np.asarray) for step in case.steps))


def _with_cotangent(step: Step, shapes: list[Shape], change: Callable[[Array], Array]) -> Step:
    if not isinstance(step, Backward) or step.seed is None or not 0 <= step.output < len(shapes):
        return step
    shape = shapes[step.output]
    cotangent = step.seed if step.seed.shape == shape else np.asarray(change(step.seed))
    return replace(
        step, seed=np.resize(cotangent, shape) if cotangent.size else np.ones(shape, cotangent.dtype)
    )


def _refitted(node: Node, before: Shape, after: Shape, gone: int | None) -> dict[str, Any]:
    """The node's fields, now that its first operand has another shape."""
    fields = dict(node.fields)

    def moved(axis: int) -> int:
        from_last = axis % max(len(before), 1) - len(before)
        from_last += gone is not None and from_last < gone
        return from_last if axis < 0 else from_last + len(after)

    if len(after) != len(before):
        if "axes" in fields:
            kept = (axis for axis in fields["axes"] if before and axis % len(before) - len(before) != gone)
            fields["axes"] = tuple(map(moved, kept))
        if "axis" in fields:
            fields["axis"] = moved(fields["axis"])
    if "axis" in fields and -len(after) <= fields["axis"] < len(after):
        extent = after[fields["axis"]]
        fields |= {end: min(fields[end], extent) for end in ("start", "stop") if end in fields}
        if "indices" in fields:
            fields["indices"] = tuple(min(index, extent - 1) for index in fields["indices"])
    if "targets" in fields and len(after) == 2:
        targets = np.resize(fields["targets"] or (0,), after[0])
        fields["targets"] = tuple(np.minimum(targets, after[1] - 1).tolist())
    if "shape" in fields and prod(fields["shape"]) != prod(after):
        fields["shape"] = (1,) * (len(fields["shape"]) - 1) + (prod(after),)
    return fields


def parts_of(extent: int) -> list[slice]:
    """Shorter stretches of an axis, the shortest first."""
    if extent < 2:
        return []
    halves = [slice(extent // 2), slice(extent // 2, None)]
    return halves + ([slice(-1), slice(1, None)] if 2 < extent <= FEW else [])


def _cut(x: Array, extent: int, part: slice, axis: int | None) -> Array:
    """On each axis of that extent, or only on the one that is so many from the last."""
    chosen = (n == extent and axis in (None, place - x.ndim) for place, n in enumerate(x.shape))
    return np.asarray(x[tuple(part if is_chosen else slice(None) for is_chosen in chosen)])


def narrower(case: TapeCase) -> Iterator[TapeCase]:
    """Tensors that are cut together still fit each other. That failing, each is cut alone."""
    sources = sources_of(case) if len(case.nodes) <= MAX_NODES else {}
    axes = {k: [(n, place - x.ndim) for place, n in enumerate(x.shape)] for k, x in sources.items()}
    aligned = sorted({pair for pairs in axes.values() for pair in pairs}, reverse=True)
    cuts: list[tuple[int, int | None, int | None]] = [(extent, axis, None) for extent, axis in aligned]
    cuts += [(extent, None, None) for extent in sorted({extent for extent, _ in aligned}, reverse=True)]
    cuts += [(extent, axis, k) for k, pairs in axes.items() for extent, axis in pairs if len(sources) > 1]
    for extent, axis, only in cuts:
        for part in parts_of(extent):
            yield from with_tensors(case, partial(_cut, extent=extent, part=part, axis=axis), only)


def _without_axis(x: Array, axis: int) -> Array:
    return x.squeeze(axis) if x.ndim >= -axis and x.shape[axis] == 1 else x


def fewer_axes(case: TapeCase) -> Iterator[TapeCase]:
    sources = sources_of(case) if len(case.nodes) <= MAX_NODES else {}
    ones = [(k, place - x.ndim) for k, x in sources.items() for place, n in enumerate(x.shape) if n == 1]
    for axis in sorted({axis for _, axis in ones}):
        yield from with_tensors(case, partial(_without_axis, axis=axis), gone=axis)
    for k, axis in ones if len(sources) > 1 else ():
        yield from with_tensors(case, partial(_without_axis, axis=axis), only=k, gone=axis)


def plainer_fields(case: TapeCase) -> Iterator[TapeCase]:
    """With an optional field left out, or a list of indices or extents shorter."""
    for k, node in enumerate(case.nodes if len(case.nodes) <= MAX_NODES else ()):
        for fields in _plainer_fields(node) if node.args and node.op in OPS else ():
            yield from with_fitting_cotangents(with_node(case, k, replace(node, fields=fields)))


def _plainer_fields(node: Node) -> Iterator[dict[str, Any]]:
    fields = dict(node.fields)
    for dropped in filter(fields.__contains__, OPS[node.op].defaults):
        yield {name: value for name, value in fields.items() if name != dropped}
    for part in parts_of(len(fields.get("indices", ()))):
        yield fields | {"indices": fields["indices"][part]}
    if len(shape := fields.get("shape", ())) > 1:
        yield fields | {"shape": (prod(shape),)}
        yield fields | {"shape": (shape[0] * shape[1], *shape[2:])}
