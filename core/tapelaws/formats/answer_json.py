"""What another backend says, as JSON: its hello, and its answer to a case."""

from dataclasses import asdict
from typing import Any

from tapelaws.formats.json_values import Json
from tapelaws.formats.kinds import kind_of
from tapelaws.formats.limits_json import decode_limits
from tapelaws.formats.optimizer_json import decode_options
from tapelaws.model.backend import Case, Hello, Result
from tapelaws.model.error_models import ARITHMETICS
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import BackendFault, InvalidCase, Refusal, Unsupported, nearest

HELLO = {"kind": "hello", "format": 1}
_ERROR_KEYS = ("refused", "unsupported")
_LISTS = ("dtypes", "ops", "features", "layouts")
_OTHER_KEYS = ("dialect", "rules", "versions", "limits", "arithmetic", "pinned", "kind", "format")
_LATER_KEYS = {"limits": {}, "arithmetic": "ieee", "pinned": {}}


def encode_hello(hello: Hello) -> dict[str, Any]:
    """Earlier releases refuse the later keys, so each is there only where it says something."""
    return {key: x for key, x in asdict(hello).items() if key not in _LATER_KEYS or x != _LATER_KEYS[key]}


def decode_hello(document: object) -> Hello:
    def names(listed: Json) -> tuple[str, ...]:
        return tuple(name.text() for name in listed.items())

    members = Json(document).record(["name"], [*_LISTS, *_OTHER_KEYS])
    given: dict[str, Any] = {key: names(members[key]) for key in _LISTS if key in members}
    if "limits" in members:
        decode_limits(members["limits"])  # For its errors.
        given["limits"] = members["limits"].raw
    if "pinned" in members:
        by_rule = members["pinned"].record([], OPTIMIZERS)
        given["pinned"] = {rule: decode_options(options, rule) for rule, options in by_rule.items()}
    rules, versions = (members.get(key, Json({})).members() for key in ("rules", "versions"))
    return Hello(
        members["name"].text(),
        dialect=members.get("dialect", Json("torch")).text(),
        arithmetic=members.get("arithmetic", Json("ieee")).choice("arithmetic", tuple(ARITHMETICS)),
        rules={rule: names(options) for rule, options in rules.items()},
        versions={library: version.text() for library, version in versions.items()},
        **given,
    )


def decode_answer(document: object, case: Case) -> Result:
    """Raises the backend's error, if that is its answer."""
    answer = Json(document)
    try:
        said = answer.members()
        if said.keys().isdisjoint(_ERROR_KEYS):
            if len(said) == 1 and nearest(next(iter(said)), _ERROR_KEYS):
                answer.record([], _ERROR_KEYS)  # It raises, and suggests the right spelling.
            return kind_of(case).decode_result(answer, case)
    except Refusal as error:
        raise BackendFault(f"its answer is no result: {error}") from None
    if "unsupported" in said:
        raise Unsupported(said["unsupported"].raw)
    raise InvalidCase(said["refused"].raw)
