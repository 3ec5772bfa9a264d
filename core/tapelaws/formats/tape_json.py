"""Tape cases and their results as JSON."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tapelaws.formats.json_values import Json
from tapelaws.formats.node_json import decode_node, encode_node
from tapelaws.formats.tensor_json import decode_slot, encode_slot
from tapelaws.model.cases import (
    Attempt,
    Backward,
    Direction,
    Node,
    Step,
    Sweep,
    TapeCase,
    TapeResult,
    ZeroGrad,
    dtypes_of,
)
from tapelaws.model.tensors import ALL_DTYPES, PROFILES, Dtype, Slot
from tapelaws.ops.registry import OPS, op_of
from tapelaws.ops.tracing import recorded_shapes, with_definition

_PASS_KEYS = ("output", "seed", "slots", "count", "floor")


def decode(case: Json) -> TapeCase:
    members = case.record(
        ["kind", "nodes"], ["format", "dtype", "profile", "backward", "dense_grads", "jvp", "hvp"]
    )
    dtype = members.get("dtype", Json("float32")).choice("dtype", ALL_DTYPES)
    profile = members.get("profile", Json("strict")).choice("profile", PROFILES)
    nodes = tuple(decode_node(node, dtype) for node in members["nodes"].items())
    dtypes = defaultdict(lambda: dtype, enumerate(dtypes_of(nodes)))
    steps = tuple(
        _decode_step(step, dtypes, len(nodes)) for step in members.get("backward", Json([])).items()
    )
    jvp, hvp = (
        _decode_direction(members[name], name, dtypes) if name in members else None for name in ("jvp", "hvp")
    )
    return TapeCase(nodes, steps, dtype, profile, members.get("dense_grads", Json(False)).flag(), jvp, hvp)


def _decode_direction(direction: Json, name: str, dtypes: Mapping[int, Dtype]) -> Direction:
    members = direction.record(["output", "tangents"], ["seed"] if name == "hvp" else [])
    output, seed = members["output"].integer(), members.get("seed", Json(None))
    return Direction(output, _decode_slots(members["tangents"], dtypes), decode_slot(seed, dtypes[output]))


def _decode_slots(slots: Json, dtypes: Mapping[int, Dtype]) -> tuple[Slot, ...]:
    return tuple(decode_slot(slot, dtypes[k]) for k, slot in enumerate(slots.items()))


def _decode_step(step: Json, dtypes: Mapping[int, Dtype], size: int) -> Step:
    """An id that is not on the tape has the dtype of the sources."""
    keys = step.record([], [*_PASS_KEYS, "zero_grad", "try"])
    if "zero_grad" in keys:
        step.record(["zero_grad"])["zero_grad"].true()
        return ZeroGrad()
    if "try" not in keys:
        return _decode_pass(step, dtypes, size)
    action = step.record(["try"])["try"]
    if "op" in action.members():
        return Attempt(decode_node(action, dtypes[-1], is_tried=True))
    if action.members().keys().isdisjoint(_PASS_KEYS):
        raise action.missing("op", "output", "slots")
    action.record([], _PASS_KEYS)  # For a misspelt key, this suggests among those of both kinds of pass.
    return Attempt(_decode_pass(action, dtypes, size))


def _decode_pass(step: Json, dtypes: Mapping[int, Dtype], size: int) -> Backward | Sweep:
    if "slots" in step.members():
        members = step.record(["slots"], ["count", "floor"])
        slots = _decode_slots(members["slots"], dtypes)
        return Sweep(
            slots, members.get("count", Json(size)).integer(), members.get("floor", Json(0)).integer()
        )
    members = step.record(["output"], ["seed"])
    output = members["output"].integer()
    return Backward(output, decode_slot(members.get("seed", Json(None)), dtypes[output]))


def encode(case: TapeCase) -> dict[str, Any]:
    """It has format 2 only if it needs that, so that earlier releases can read the others."""
    nodes = list(case.nodes)
    if any(node.op in OPS and not OPS[node.op].is_built_in for node in nodes):
        for k, (node, operands, _) in zip(range(len(nodes)), recorded_shapes(case), strict=False):
            nodes[k] = with_definition(node, op_of(node), operands)
    return {
        **({"format": 2} if any(node.definition for node in nodes) else {}),
        "kind": "tape",
        "dtype": case.dtype,
        "profile": case.profile,
        "nodes": [encode_node(node) for node in nodes],
        "backward": [_encode_action(step) for step in case.steps],
        **({"dense_grads": True} if case.dense_grads else {}),
        **{name: _encode_direction(direction) for name, direction in case.directions.items()},
    }


def _encode_direction(direction: Direction) -> dict[str, Any]:
    tangents = [encode_slot(tangent) for tangent in direction.tangents]
    return _encode_action(Backward(direction.output, direction.seed)) | {"tangents": tangents}


def _encode_action(action: Node | Step) -> dict[str, Any]:
    match action:
        case Node():
            return encode_node(action)
        case Backward(output, cotangent):
            return {"output": output} | ({} if cotangent is None else {"seed": encode_slot(cotangent)})
        case Sweep(slots, count, floor):
            return {"slots": [encode_slot(slot) for slot in slots], "count": count, "floor": floor}
        case ZeroGrad():
            return {"zero_grad": True}
        case Attempt(attempted):
            return {"try": _encode_action(attempted)}


def encode_result(result: TapeResult) -> dict[str, Any]:
    return {
        "values": [encode_slot(value) for value in result.values],
        "grads": [encode_slot(grad) for grad in result.grads],
        **({"refusals": list(result.refusals)} if result.refusals else {}),
        **({} if result.tangent is None else {"tangent": encode_slot(result.tangent)}),
        **({} if result.hvp is None else {"hvp": [encode_slot(part) for part in result.hvp]}),
    }


def decode_result(answer: Json, case: TapeCase) -> TapeResult:
    dtypes = defaultdict(lambda: case.dtype, enumerate(case.dtypes))
    values, grads = (list(_decode_slots(answer.member(key), dtypes)) for key in ("values", "grads"))
    tangent = decode_slot(answer.member("tangent"), dtypes[case.jvp.output]) if case.jvp else None
    hvp = _decode_slots(answer.member("hvp"), dtypes) if case.hvp else None
    return TapeResult(values, grads, decode_errors(answer), tangent, hvp)


def decode_errors(answer: Json) -> list[str | None]:
    return [name.unless_null(Json.text) for name in answer.members().get("refusals", Json([])).items()]
