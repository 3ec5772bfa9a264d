"""Training cases, and the settings of a run, as JSON."""

import json
from collections.abc import Mapping
from dataclasses import Field, asdict, fields
from pathlib import Path
from typing import Any

from tapelaws.formats.files import read_text
from tapelaws.formats.json_text import parse_json
from tapelaws.formats.json_values import Json
from tapelaws.formats.tensor_json import decode_number, decode_numbers, encode_number
from tapelaws.model.refusals import located, require_format
from tapelaws.model.training_cases import Settings, TrainingCase, TrainingResult

SETTINGS_FORMAT = 1


def decode_settings(settings: Json) -> Settings:
    return Settings(**_given(settings))


def _given(settings: Json) -> dict[str, Any]:
    known = {one.name: one for one in fields(Settings)}
    return {name: _decode_setting(known[name], value) for name, value in settings.record([], known).items()}


def _decode_setting(setting: Field[Any], value: Json) -> object:
    if choices := setting.metadata["choices"]:
        return value.choice(setting.name, choices)
    return value.integer() if setting.type is int else decode_number(value)


def decode(case: Json) -> TrainingCase:
    members = case.record(["kind", "tokens", "steps"], ["format", "settings", "reload_after"])
    tokens = members["tokens"].integers()
    if not all(0 <= token < 2**32 for token in tokens):
        raise members["tokens"].invalid("an id must be from 0 to 2^32 - 1")
    return TrainingCase(
        tokens,
        decode_settings(members.get("settings", Json({}))),
        members["steps"].count(),
        members["reload_after"].count() if "reload_after" in members else None,
    )


def encode(case: TrainingCase) -> dict[str, Any]:
    return {
        "kind": "training",
        "tokens": list(case.tokens),
        "settings": asdict(case.settings),
        "steps": case.steps,
        **({} if case.reload_after is None else {"reload_after": case.reload_after}),
    }


def encode_result(result: TrainingResult) -> dict[str, Any]:
    return {"losses": [encode_number(loss) for loss in result.losses], "digest": result.digest}


def decode_result(answer: Json, _: TrainingCase) -> TrainingResult:
    return TrainingResult(decode_numbers(answer.member("losses")), answer.member("digest").text())


def settings_file(settings: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": SETTINGS_FORMAT, "settings": settings}, indent=2).encode() + b"\n"


def read_settings(path: Path) -> dict[str, Any]:
    """Only those that the file names."""
    text = read_text(path)
    with located(str(path)):
        members = Json(parse_json(text)).record(["settings"], ["format"])
        require_format(members.get("format", Json(SETTINGS_FORMAT)).integer(), SETTINGS_FORMAT)
        return _given(members["settings"])
