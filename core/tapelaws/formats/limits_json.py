"""The `limits` of a hello."""

from dataclasses import replace
from typing import Any

from tapelaws.formats.declared_limits import NO_LIMITS, Allowed, Limits
from tapelaws.formats.json_values import Json
from tapelaws.formats.tensor_json import decode_number
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS

_ON_TENSORS = {
    "min_rank": (Json.count, max),
    "max_rank": (Json.count, min),
    "empty": (Json.flag, min),
    "max_elements": (Json.count, min),
    "broadcast": (Json.flag, min),
}
"""How each is read, and which of two values is the narrower."""


def decode_limits(limits: Json) -> Limits:
    members = limits.record([], [*_ON_TENSORS, "max_nodes", "ops", "without"])
    general = _narrowed(NO_LIMITS, limits)
    ops = members.get("ops", Json({})).record([], [name for name, op in OPS.items() if op.arity])
    return replace(
        general,
        max_nodes=members["max_nodes"].count(1) if "max_nodes" in members else general.max_nodes,
        ops={name: _of_op(general, OPS[name], own) for name, own in ops.items()},
        without=tuple(map(decode_traits, members.get("without", Json([])).items())),
    )


def decode_traits(traits: Json) -> frozenset[str]:
    """One trait, or a list of traits that hold together."""
    if not (listed := [traits] if isinstance(traits.raw, str) else traits.items()):
        raise traits.invalid("expected at least one trait")
    return frozenset(trait.text() for trait in listed)


def _narrowed(wider: Limits, limits: Json) -> Limits:
    members = limits.members()
    changes: dict[str, Any] = {
        key: narrower(getattr(wider, key), read(members[key]))  # type: ignore[operator]
        for key, (read, narrower) in _ON_TENSORS.items()
        if key in members
    }
    narrowed = replace(wider, **changes)
    if narrowed.min_rank > narrowed.max_rank:
        raise limits.invalid(f"min_rank is {narrowed.min_rank}, but max_rank is {narrowed.max_rank}")
    return narrowed


def _of_op(general: Limits, op: Op, limits: Json) -> Limits:
    fields = limits.record([], [*_ON_TENSORS, "fields"]).get("fields", Json({})).record([], op.fields)
    return replace(
        _narrowed(general, limits),
        fields={name: _allowed(values, op.fields[name].kind) for name, values in fields.items()},
    )


def _allowed(values: Json, kind: str) -> Allowed:
    readers: dict[str, Any] = {"flag": Json.flag, "number": decode_number, "text": Json.text}
    read = readers.get(kind, Json.integer)
    if isinstance(values.raw, dict) and kind != "text":
        ends = {key: read(end) for key, end in values.record([], ["min", "max"]).items()}
        return Allowed(ends.get("min", Allowed.least), ends.get("max", Allowed.most))
    if not (isinstance(values.raw, list) and values.raw):
        raise values.expected('a list of the allowed values, or a range like {"min": 1, "max": 4}')
    return Allowed(listed=tuple(map(read, values.items())))
