"""Training cases, and the settings of a run, as JSON."""

from dataclasses import asdict, fields
from typing import Any

from tapelaws.formats.json_values import Json
from tapelaws.formats.tensor_json import decode_number, encode_number
from tapelaws.model.training_cases import Settings, TrainingCase, TrainingResult


def decode_settings(settings: Json) -> Settings:
    types = {one.name: one.type for one in fields(Settings)}
    given: dict[str, Any] = {
        name: value.integer() if types[name] is int else decode_number(value)
        for name, value in settings.record([], types).items()
    }
    return Settings(**given)


def decode_training(case: Json) -> TrainingCase:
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


def encode_training(case: TrainingCase) -> dict[str, Any]:
    return {
        "kind": "training",
        "tokens": list(case.tokens),
        "settings": asdict(case.settings),
        "steps": case.steps,
        **({} if case.reload_after is None else {"reload_after": case.reload_after}),
    }


def encode_training_result(result: TrainingResult) -> dict[str, Any]:
    return {"losses": [encode_number(loss) for loss in result.losses], "digest": result.digest}
