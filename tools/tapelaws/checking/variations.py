"""Cases that each lack some trait of a given one. If one fails too, the fault does not need that trait."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tapelaws.checking import reshaping, simpler_runs
from tapelaws.checking.reshaping import MAX_NODES, sources_of, with_fitting_cotangents
from tapelaws.checking.sites import settings_of
from tapelaws.drivers.tapes import shapes_of
from tapelaws.laws.readings import with_calls
from tapelaws.laws.twins import passes, with_directions, with_node
from tapelaws.model.cases import Direction, Node, TapeCase
from tapelaws.model.optimizer_cases import Call, OptimizerCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.model.tensors import Array, Dtype
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, computed, op_of

MOST_STAND_INS = 3


def ordinary(x: Array) -> Array:
    """Positive, near 1, no two alike, and unlike those of a tensor of another size."""
    return np.random.default_rng(x.size).uniform(0.6, 1.9, x.shape).astype(x.dtype)


def _untied(x: Array) -> Array:
    with np.errstate(all="ignore"):
        nudged = x + np.spacing(x) * np.arange(x.size, dtype=x.dtype).reshape(x.shape)
    return np.where((x != 0) & np.isfinite(nudged), nudged, x)


def _ordinary_where(is_special: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: np.where(is_special(x), ordinary(x), x)


_OTHER_NUMBERS: tuple[Callable[[Array], Array], ...] = (
    ordinary,
    lambda x: np.copysign(ordinary(x), x),
    np.abs,
    _untied,
    _ordinary_where(lambda x: x != 0),
    _ordinary_where(lambda x: x == 0),
    _ordinary_where(np.isfinite),
    _ordinary_where(lambda x: ~np.isfinite(x)),
    _ordinary_where(lambda x: abs(x) < 1),
    _ordinary_where(lambda x: abs(x) > 1),
)


def _filled(extent: int, x: Array) -> Array:
    return x if x.size else np.ones([n or extent for n in x.shape], x.dtype)


_OTHER_SHAPES: tuple[Callable[[Array], Array], ...] = (
    np.atleast_1d,
    lambda x: x if x.ndim else np.stack([x, x]),
    partial(_filled, 1),
    partial(_filled, 2),
)


def _other_dtype(dtype: Dtype) -> Dtype:
    """Never one of 16 bits: a fault that both of those have may be absent from the wider ones."""
    return "float64" if dtype == "float32" else "float32"


def _cast(dtype: Dtype, x: Array) -> Array:
    with np.errstate(all="ignore"):
        return x.astype(dtype)


def of_tape(case: TapeCase) -> Iterator[TapeCase]:
    dtype = _other_dtype(case.dtype)
    yield from reshaping.with_tensors(reshaping.with_own_dtypes(replace(case, dtype=dtype)), np.asarray)
    for change in (*_OTHER_SHAPES, *_OTHER_NUMBERS):
        yield from reshaping.with_tensors(case, change)
    if len(case.nodes) > MAX_NODES:
        return
    for k in (sources := sources_of(case)):
        for change in _OTHER_NUMBERS if len(sources) > 1 else ():
            yield from reshaping.with_tensors(case, change, only=k)
        yield with_node(case, k, replace(case.nodes[k], op="leaf", layout=None))
    for k, node in enumerate(case.nodes):
        if node.args:
            yield from _with_other_operands(case, k)
            for fields in _other_fields(node, len(shapes_of(case)[node.args[0]])):
                yield from with_fitting_cotangents(
                    with_node(case, k, replace(node, fields={**node.fields, **fields}))
                )
    yield from _with_other_ops(case)


def _with_other_operands(case: TapeCase, k: int) -> Iterator[TapeCase]:
    """Each source that node k takes is a copy of its own; and then one that needs no broadcasting."""
    node, shapes = case.nodes[k], shapes_of(case)
    if len(node.args) < 2 or any(case.nodes[arg].args for arg in node.args):
        return
    values, op = [case.nodes[arg].fields["value"] for arg in node.args], op_of(node)
    choices = [values]
    if op.broadcasts([shapes[arg] for arg in node.args]):
        own = op.samples.own_axes or 0
        joint = np.broadcast_shapes(*(x.shape[: x.ndim - own] for x in values))
        choices.append([np.broadcast_to(x, joint + x.shape[x.ndim - own :]).copy() for x in values])
    for chosen in choices:
        copies = tuple(
            Node(case.nodes[arg].op, fields={"value": x}) for arg, x in zip(node.args, chosen, strict=True)
        )
        count = len(copies)
        nodes = [replace(one, args=tuple(arg + count for arg in one.args)) for one in case.nodes]
        nodes[k] = replace(node, args=tuple(range(count)))
        steps = tuple(replace(step, output=step.output + count) for step in passes(case))
        moved = with_directions(
            case,
            lambda old: Direction(
                old.output + len(node.args),
                (*(old.tangents[arg] for arg in node.args), *old.tangents),
                old.seed,
            ),
        )
        yield replace(moved, nodes=(*copies, *nodes), steps=steps)


def _other_fields(node: Node, rank: int) -> Iterator[dict[str, Any]]:
    fields = node.fields
    if "axis" in fields:
        yield {"axis": fields["axis"] % rank}
    if "axes" in fields and rank:
        yield {"axes": tuple(axis % rank for axis in fields["axes"])}
    if "indices" in fields:
        yield {"indices": tuple(dict.fromkeys(fields["indices"])) or (0,)}
    for name, value in settings_of(node).items():
        if type(value) is int:
            yield from ({name: other} for other in dict.fromkeys((value + 1, value - 1, 2, 1, -1)))


def _form(op: Op) -> object:
    operands = (op.arity, op.most_operands)
    return operands, op.samples.own_axes, op.samples.ranks, op.is_differentiable, op.samples.group == "sums"


def _with_other_ops(case: TapeCase) -> Iterator[TapeCase]:
    """Among several ops, one may only serve to wire the others up."""
    present = dict.fromkeys(node.op for node in case.nodes if node.args)
    for name in present if len(present) > 1 else ():
        others = (op for op in computed() if name in OPS and not op.required and op.name != name)
        alike = [op.name for op in others if _form(op) == _form(OPS[name])]
        for other in sorted(alike, key=present.__contains__)[:MOST_STAND_INS]:
            nodes = tuple(Node(other, node.args) if node.op == name else node for node in case.nodes)
            yield from with_fitting_cotangents(replace(case, nodes=nodes))


def of_run(case: OptimizerCase) -> Iterator[OptimizerCase]:
    dtype = _other_dtype(case.dtype)
    yield replace(simpler_runs.with_tensors(case, partial(_cast, dtype)), dtype=dtype)
    yield from (simpler_runs.with_tensors(case, change) for change in _OTHER_SHAPES)
    yield simpler_runs.with_gradients(case, lambda call, _, grad: grad * (1 + call % 2 / 2))
    for is_special in (lambda x: x == 0, lambda x: ~np.isfinite(x)):
        change = _ordinary_where(is_special)
        yield simpler_runs.with_gradients(case, lambda _, __, grad: change(grad))  # noqa: B023

    def present(call: Call) -> Call:
        if call.name != "grads":
            return call
        pairs = zip(call.argument, case.params, strict=True)
        return Call("grads", tuple(ordinary(param) if grad is None else grad for grad, param in pairs))

    yield with_calls(case, map(present, case.calls))


def of_reading(case: ShardCase) -> Iterator[ShardCase]:
    assert not isinstance(case.source, str)
    small = {name: [token % 2**15 for token in tokens] for name, tokens in case.source.items()}
    yield from (replace(case, wrap=False), replace(case, reload_after=None), replace(case, seek=None))
    yield replace(case, source=small)
