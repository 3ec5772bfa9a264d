"""Search cases as JSON."""

from dataclasses import asdict
from typing import Any

from tapelaws.formats.json_values import Json
from tapelaws.formats.tensor_json import decode_number
from tapelaws.model.search_cases import SearchCase, SearchResult


def decode(case: Json) -> SearchCase:
    members = case.record(["kind", "scores"], ["format", "stops", "versions", "stats"])
    versions = tuple(version.count(1) for version in members.get("versions", Json([1, 1])).items())
    if len(versions) != 2:
        raise members["versions"].expected("two versions")
    return SearchCase(
        tuple(score.unless_null(decode_number) for score in members["scores"].items()),
        members.get("stops", Json([])).integers(),
        versions,
        {key: value.integer() for key, value in members.get("stats", Json({})).members().items()},
    )


def encode(case: SearchCase) -> dict[str, Any]:
    return {"kind": "search", **asdict(case)}


encode_result = asdict


def decode_result(answer: Json, _: SearchCase) -> SearchResult:
    trials = [
        {key: value.raw for key, value in trial.members().items()}
        for trial in answer.member("trials").items()
    ]
    return SearchResult(trials, answer.member("best").unless_null(Json.integer))
