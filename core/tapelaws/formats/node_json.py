"""A node of a tape as JSON, with the definition that a user's op carries."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from tapelaws.formats.json_values import Json
from tapelaws.formats.tensor_json import decode_number, decode_tensor, encode_number, encode_slot
from tapelaws.model.cases import Definition, Layout, Node, Program
from tapelaws.model.limits import MAX_SPREAD
from tapelaws.model.refusals import Unsupported, no_such
from tapelaws.model.tensors import Dtype
from tapelaws.ops.registry import KEYS_OF_A_NODE, OPS, SHORTHANDS

_READERS: Mapping[str, Callable[[Json], Any]] = {
    "flag": Json.flag,
    "integer": Json.integer,
    "number": decode_number,
    "text": Json.text,
    "integers": Json.integers,
    "integer or integers": lambda field: field.integers() if isinstance(field.raw, list) else field.integer(),
}


def decode_node(node: Json, dtype: Dtype, is_tried: bool = False) -> Node:
    name, args = node.member("op").text(), node.members().get("args", Json([])).integers()
    if name in SHORTHANDS and not is_tried:
        raise node.invalid(f"{name} is {SHORTHANDS[name].statement}")
    if not (op := OPS.get(name) or SHORTHANDS.get(name)):
        if "body" not in node.members():
            raise Unsupported(f"{node.path}: {no_such('op', name, [*OPS, *SHORTHANDS])}")
        notes = {key: field.raw for key, field in node.members().items() if key not in KEYS_OF_A_NODE}
        return Node(name, args, notes, definition=_decode_definition(node, len(args)))
    others = ["layout"] if not op.arity else [] if op.is_built_in else ["body", "derivative"]
    members = node.record(["op", *sorted(op.required)], ["args", *op.fields, *others])
    if not op.arity <= len(args) <= op.most_operands:
        raise node.invalid(f"{name} takes {op.operand_count} args, not {len(args)}")
    fields = {
        key: decode_tensor(members[key], dtype)
        if field.kind == "tensor"
        else _READERS[field.kind](members[key])
        for key, field in op.fields.items()
        if key in members
    }
    layout = decode_layout(members["layout"], fields["value"].ndim) if "layout" in members else None
    return Node(name, args, fields, layout)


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


def _decode_definition(node: Json, arity: int) -> Definition:
    body = _decode_program(node.member("body"), arity, ["nodes", "outputs"])
    if not arity or len(body.outputs) != 1:
        raise node.invalid("an op with a body has at least one operand, and exactly one output")
    if (given := node.members().get("derivative")) is None:
        return Definition(body)
    derivative = _decode_program(given, 2 + arity, ["nodes", "outputs", "targets"])
    if len(derivative.targets) != len(derivative.outputs) or not set(derivative.targets) <= set(range(arity)):
        raise given.member("targets").invalid("expected the position of an operand for each output")
    return Definition(body, derivative)


def _decode_program(program: Json, inputs: int, keys: list[str]) -> Program:
    members = program.record(keys)
    nodes = tuple(decode_node(node, "float64") for node in members["nodes"].items())
    outputs = members["outputs"].integers()
    for size, ids in enumerate([*(node.args for node in nodes), outputs], inputs):
        if not all(0 <= k < size for k in ids):
            raise program.invalid(f"{list(ids)} are not all among the {size} inputs and nodes before them")
    return Program(inputs, nodes, outputs, members.get("targets", Json([])).integers())


def encode_node(node: Node) -> dict[str, Any]:
    members: dict[str, Any] = {"op": node.op, "args": list(node.args)} if node.args else {"op": node.op}
    members |= {name: _encode_field(field) for name, field in node.fields.items()}
    if node.layout:
        members["layout"] = {"order": list(node.layout.order), "steps": list(node.layout.steps)}
    if node.definition:
        members["body"] = _encode_program(node.definition.body)
        if derivative := node.definition.derivative:
            members["derivative"] = _encode_program(derivative) | {"targets": list(derivative.targets)}
    return members


def _encode_program(program: Program) -> dict[str, Any]:
    return {"nodes": [encode_node(node) for node in program.nodes], "outputs": list(program.outputs)}


def _encode_field(field: object) -> object:
    if isinstance(field, np.ndarray):
        return encode_slot(field)
    if isinstance(field, float):
        return encode_number(field)
    return list(field) if isinstance(field, tuple) else field
