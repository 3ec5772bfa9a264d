"""Tape cases and their results as JSON."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from tapelaws.formats.json_values import Json
from tapelaws.formats.tensor_json import decode_number, decode_slot, decode_tensor, encode_number, encode_slot
from tapelaws.model.cases import Attempt, Backward, Layout, Node, Step, Sweep, TapeCase, TapeResult, ZeroGrad
from tapelaws.model.limits import MAX_SPREAD
from tapelaws.model.ops import LINEAR, OPS, FieldType, Op
from tapelaws.model.refusals import Unsupported, no_such
from tapelaws.model.tensors import DTYPES, PROFILES, Dtype

_PASS_KEYS = ("output", "seed", "slots", "count", "floor")


def decode_tape(case: Json) -> TapeCase:
    members = case.record(["kind", "nodes"], ["format", "dtype", "profile", "backward", "dense_grads"])
    dtype = members.get("dtype", Json("float32")).choice("dtype", DTYPES)
    profile = members.get("profile", Json("strict")).choice("profile", PROFILES)
    nodes = tuple(_decode_node(node, _op_of(node), dtype) for node in members["nodes"].items())
    steps = tuple(_decode_step(step, dtype, len(nodes)) for step in members.get("backward", Json([])).items())
    return TapeCase(nodes, steps, dtype, profile, members.get("dense_grads", Json(False)).flag())


def _op_of(node: Json, known: Mapping[str, Op] = OPS) -> Op:
    if (name := node.member("op").text()) in known:
        return known[name]
    if name == LINEAR.name:
        raise node.invalid("linear is two nodes: write a matmul_nt and then an add")
    raise Unsupported(f"{node.path}: {no_such('op', name, known)}")


def _decode_node(node: Json, op: Op, dtype: Dtype) -> Node:
    members = node.record(["op", *op.required], ["args", *op.optional, *([] if op.arity else ["layout"])])
    args = members.get("args", Json([])).integers()
    if len(args) < op.arity or (len(args) > op.arity and not op.takes_more):
        wanted = f"{op.arity} or more" if op.takes_more else op.arity
        raise node.invalid(f"{op.name} takes {wanted} args, not {len(args)}")
    types = {**op.required, **op.optional}
    fields = {name: _decode_field(members[name], types[name], dtype) for name in types if name in members}
    layout = decode_layout(members["layout"], fields["value"].ndim) if "layout" in members else None
    return Node(op.name, args, fields, layout)


def _decode_field(field: Json, field_type: FieldType, dtype: Dtype) -> Any:
    match field_type:
        case FieldType.TENSOR:
            return decode_tensor(field, dtype)
        case FieldType.INTEGERS:
            return field.integers()
        case FieldType.INTEGER:
            return field.integer()
        case FieldType.NUMBER:
            return decode_number(field)
        case FieldType.FLAG:
            return field.flag()


def decode_layout(layout: Json, rank: int) -> Layout:
    members = layout.record(["order", "steps"])
    order, steps = members["order"].integers(), members["steps"].integers()
    if sorted(order) != list(range(rank)):
        raise members["order"].invalid(f"expected each of the value's {rank} axes once")
    if len(steps) != rank or not 0 < abs(prod(steps)) <= MAX_SPREAD:
        raise members["steps"].invalid(
            f"expected {rank} non-zero steps, whose product is at most {MAX_SPREAD}"
        )
    return Layout(order, steps)


def _decode_step(step: Json, dtype: Dtype, size: int) -> Step:
    keys = step.record([], [*_PASS_KEYS, "zero_grad", "try"])
    if "zero_grad" in keys:
        step.record(["zero_grad"])["zero_grad"].true()
        return ZeroGrad()
    if "try" not in keys:
        return _decode_pass(step, dtype, size)
    action = step.record(["try"])["try"]
    if "op" in action.members():
        return Attempt(_decode_node(action, _op_of(action, {**OPS, LINEAR.name: LINEAR}), dtype))
    if action.members().keys().isdisjoint(_PASS_KEYS):
        raise action.missing("op", "output", "slots")
    action.record([], _PASS_KEYS)  # For a misspelt key, this suggests among those of both kinds of pass.
    return Attempt(_decode_pass(action, dtype, size))


def _decode_pass(step: Json, dtype: Dtype, size: int) -> Backward | Sweep:
    if "slots" in step.members():
        members = step.record(["slots"], ["count", "floor"])
        slots = tuple(decode_slot(slot, dtype) for slot in members["slots"].items())
        return Sweep(
            slots, members.get("count", Json(size)).integer(), members.get("floor", Json(0)).integer()
        )
    members = step.record(["output"], ["seed"])
    return Backward(members["output"].integer(), decode_slot(members.get("seed", Json(None)), dtype))


def encode_tape(case: TapeCase) -> dict[str, Any]:
    return {
        "kind": "tape",
        "dtype": case.dtype,
        "profile": case.profile,
        "nodes": [_encode_action(node) for node in case.nodes],
        "backward": [_encode_action(step) for step in case.steps],
        **({"dense_grads": True} if case.dense_grads else {}),
    }


def _encode_action(action: Node | Step) -> dict[str, Any]:
    match action:
        case Node(op, args, fields, layout):
            node: dict[str, Any] = {"op": op, "args": list(args)} if args else {"op": op}
            node |= {name: _encode_field(field) for name, field in fields.items()}
            if layout:
                node["layout"] = {"order": list(layout.order), "steps": list(layout.steps)}
            return node
        case Backward(output, seed):
            return {"output": output} if seed is None else {"output": output, "seed": encode_slot(seed)}
        case Sweep(slots, count, floor):
            return {"slots": [encode_slot(slot) for slot in slots], "count": count, "floor": floor}
        case ZeroGrad():
            return {"zero_grad": True}
        case Attempt(attempted):
            return {"try": _encode_action(attempted)}


def _encode_field(field: object) -> object:
    if isinstance(field, np.ndarray):
        return encode_slot(field)
    if isinstance(field, float):
        return encode_number(field)
    return list(field) if isinstance(field, tuple) else field


def encode_tape_result(result: TapeResult) -> dict[str, Any]:
    return {
        "values": [encode_slot(value) for value in result.values],
        "grads": [encode_slot(grad) for grad in result.grads],
        **({"refusals": list(result.refusals)} if result.refusals else {}),
    }


def decode_tape_result(answer: Json, case: TapeCase) -> TapeResult:
    values, grads = (
        [decode_slot(slot, case.dtype) for slot in answer.member(key).items()] for key in ("values", "grads")
    )
    return TapeResult(values, grads, decode_refusals(answer))


def decode_refusals(answer: Json) -> list[str | None]:
    return [name.unless_null(Json.text) for name in answer.members().get("refusals", Json([])).items()]
