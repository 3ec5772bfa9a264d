"""Optimizer cases and their results as JSON."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from tapelaws.formats import tensor_json
from tapelaws.formats.json_values import Json
from tapelaws.formats.node_json import decode_layout
from tapelaws.formats.tape_json import decode_errors
from tapelaws.formats.tensor_json import decode_number, decode_numbers, decode_slot, decode_tensor
from tapelaws.model.cases import Layout
from tapelaws.model.optimizer_cases import (
    SCHEDULES,
    Call,
    Filter,
    GroupSpec,
    OptimizerCase,
    OptimizerResult,
    Rate,
    RoutedSpec,
    RuleSpec,
    Schedule,
    Spec,
)
from tapelaws.model.optimizers import DIALECTS, OPTIMIZERS
from tapelaws.model.refusals import Unsupported, no_such
from tapelaws.model.tensors import ALL_DTYPES, Array, Dtype

_LEAF_KEYS = ("rule", "dialect", "options", "groups")
_ROUTED_KEYS = ("children", "filters")
_FLAGS = ("inspect", "hold")
_OPTIONAL = ("scaler", "plateau", *_FLAGS, "layouts")
_COUNTS = ("period", "steps", "up", "down", "interval", "patience")
_FILTERS: Mapping[str, Callable[[Json], object]] = {
    "among": Json.integers,
    "min_rank": Json.integer,
    "positive": Json.flag,
    "raises_at_nan": Json.flag,
}


def decode(case: Json) -> OptimizerCase:
    spec_keys = (*_LEAF_KEYS, *_ROUTED_KEYS)
    members = case.record(["kind", "params", "steps"], ["format", "dtype", *_OPTIONAL, *spec_keys])
    dtype = members.get("dtype", Json("float32")).choice("dtype", ALL_DTYPES)
    spec = _decode_spec(replace(case, raw={key: members[key].raw for key in spec_keys if key in members}))
    params = tuple(decode_tensor(param, dtype) for param in members["params"].items())
    groups = spec.groups if isinstance(spec, RuleSpec) else None
    if groups is not None and sum(group.size for group in groups) != len(params):
        raise members["groups"].invalid(f"the counts must add up to the {len(params)} params")
    scaler = plateau = None
    if "scaler" in members:
        scaler = _numbers(members["scaler"].record(["scale", "growth", "backoff", "interval"], ["min_scale"]))
    if "plateau" in members:
        plateau = _numbers(members["plateau"].record(["lr", "patience", "factor", "min_lr"]))
    calls = tuple(_decode_call(step, dtype) for step in members["steps"].items())
    inspect, hold = (members.get(flag, Json(False)).flag() for flag in _FLAGS)
    layouts = _decode_layouts(members["layouts"], params) if "layouts" in members else None
    return OptimizerCase(spec, params, calls, dtype, scaler, plateau, inspect, hold, layouts)


def _decode_layouts(layouts: Json, params: tuple[Array, ...]) -> tuple[tuple[Layout, Layout], ...]:
    pairs = [pair.items() for pair in layouts.items()]
    if [len(pair) for pair in pairs] != [2] * len(params):
        raise layouts.invalid(f"expected two layouts for each of the {len(params)} params")
    return tuple(
        (decode_layout(own, p.ndim), decode_layout(of_grads, p.ndim))
        for (own, of_grads), p in zip(pairs, params, strict=True)
    )


def decode_result(answer: Json, case: OptimizerCase) -> OptimizerResult:
    params = [
        [decode_tensor(p, case.dtype) for p in step.items()] for step in answer.member("params").items()
    ]
    scales = decode_numbers(answer.member("scales")) if case.scaler else None
    return OptimizerResult(params, scales, decode_errors(answer))


def _numbers(members: Mapping[str, Json]) -> dict[str, float]:
    return {
        key: value.integer() if key in _COUNTS else decode_number(value) for key, value in members.items()
    }


def _only_member(value: Json, what: str, known: Mapping[str, object]) -> tuple[str, Json]:
    members = value.record([], known)
    if len(members) != 1:
        raise value.invalid(f"{what} has exactly one key")
    return next(iter(members.items()))


def _decode_spec(spec: Json) -> Spec:
    if "children" in spec.record([], [*_LEAF_KEYS, *_ROUTED_KEYS]):
        members = spec.record(_ROUTED_KEYS)
        tests = [_only_member(one, "a filter", _FILTERS) for one in members["filters"].items()]
        filters = tuple(Filter(test, _FILTERS[test](argument)) for test, argument in tests)
        return RoutedSpec(tuple(map(_decode_spec, members["children"].items())), filters)
    members = spec.record(["rule"], _LEAF_KEYS)
    if (rule := members["rule"].text()) not in OPTIMIZERS:
        raise Unsupported(no_such("rule", rule, OPTIMIZERS))
    options = decode_options(members.get("options", Json({})), rule)
    groups = tuple(map(_decode_group, members["groups"].items())) if "groups" in members else None
    return RuleSpec(rule, options, members.get("dialect", Json("torch")).choice("dialect", DIALECTS), groups)


def decode_options(options: Json, rule: str) -> dict[str, Any]:
    defaults = OPTIMIZERS[rule].defaults
    return {
        name: _decode_rate(value) if name == "lr" else _decode_option(value, defaults[name])
        for name, value in options.record([], ["lr", *defaults]).items()
    }


def _decode_option(option: Json, default: object) -> object:
    if isinstance(option.raw, list):
        return tuple(part.unless_null(decode_number) for part in option.items())
    if isinstance(option.raw, bool) or (
        isinstance(option.raw, str | None) and isinstance(default, str | None)
    ):
        return option.raw
    return option.integer() if type(default) is int else decode_number(option)


def _decode_group(group: Json) -> GroupSpec:
    members = group.record(["count", "lr"])
    return GroupSpec(members["count"].count(), _decode_rate(members["lr"]))


def _decode_rate(rate: Json) -> Rate:
    return _decode_schedule(rate) if isinstance(rate.raw, dict) else decode_number(rate)


def _decode_schedule(schedule: Json) -> Schedule:
    name = schedule.member("schedule").choice("schedule", list(SCHEDULES))
    members = schedule.record(["schedule", *SCHEDULES[name]])
    return Schedule(name, {key: _decode_argument(key, members[key]) for key in SCHEDULES[name]})


def _decode_argument(key: str, argument: Json) -> object:
    match key:
        case "then":
            return _decode_schedule(argument)
        case "schedules":
            return tuple(map(_decode_schedule, argument.items()))
        case "milestones" | "boundaries":
            return argument.integers()
        case "rates":
            return tuple(rate.unless_null(decode_number) for rate in argument.items())
    return argument.integer() if key in _COUNTS else decode_number(argument)


def _decode_call(step: Json, dtype: Dtype) -> Call:
    def grads(listed: Json) -> object:
        return tuple(decode_slot(grad, dtype) for grad in listed.items())

    def record(**decoders: Callable[[Json], object]) -> Callable[[Json], object]:
        return lambda value: {key: decoders[key](member) for key, member in value.record(decoders).items()}

    decoders: dict[str, Callable[[Json], object]] = {
        **dict.fromkeys(("grads", "apply", "apply_mistyped"), grads),
        **dict.fromkeys(("set_lr", "scale_lr", "observe"), decode_number),
        **dict.fromkeys(("reload", "reset", "zero_grad", "preflight", "snapshot"), Json.true),
        "restore": lambda how: how.choice("way to restore", ("whole", "misshapen")),
        "set_group_lr": record(group=Json.integer, lr=decode_number),
        "clip": record(grads=grads, max_norm=decode_number),
        "init": lambda listed: tuple(one.unless_null(Json.integer) for one in listed.items()),
        "try": lambda inner: _decode_call(inner, dtype),
    }
    name, argument = _only_member(step, "a step", decoders)
    return Call(name, decoders[name](argument))


def encode(case: OptimizerCase) -> dict[str, Any]:
    optional = {key: value for key in _OPTIONAL if (value := getattr(case, key))}
    given = {**optional, "params": case.params, "steps": case.calls}
    return {"kind": "optimizer", "dtype": case.dtype, **plain(case.spec), **plain(given)}


def encode_result(result: OptimizerResult) -> dict[str, Any]:
    members = vars(result) | {"refusals": result.refusals or None, "inspections": result.inspections or None}
    return {key: plain(value) for key, value in members.items() if value is not None}


def plain(value: Any) -> Any:
    """Any part of a case or of a result, as JSON."""
    match value:
        case np.ndarray():
            return tensor_json.encode_slot(value)
        case float():
            return tensor_json.encode_number(float(value))
        case Call(name, argument) | Filter(name, argument):
            return {name: plain(argument)}
        case Schedule(name, arguments):
            return {"schedule": name, **plain(arguments)}
        case GroupSpec(size, lr):
            return {"count": size, "lr": plain(lr)}
        case RuleSpec(rule, options, dialect, groups):
            spec = {"rule": rule, "dialect": dialect, "options": options}
            return plain(spec if groups is None else {**spec, "groups": groups})
        case Mapping():
            return {key: plain(member) for key, member in value.items()}
        case tuple() if hasattr(value, "_asdict"):
            return plain(value._asdict())
        case tuple() | list():
            return [plain(item) for item in value]
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return value
