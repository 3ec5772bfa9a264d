"""Shard cases as JSON."""

from typing import Any

from tapelaws.formats.json_values import Json
from tapelaws.model.limits import MAX_SEEK
from tapelaws.model.refusals import quoted
from tapelaws.model.shard_cases import LAYOUTS, ShardCase, ShardResult

_SETTINGS = ("layout", "batch_size", "seq_length", "wrap", "batches")
_OPTIONAL = {"reload_after": 0, "vocab_size": 1, "seek": 0}
"""With the least that each may be."""


def decode(case: Json) -> ShardCase:
    members = case.record(["kind", *_SETTINGS], ["format", "path", "tokens", *_OPTIONAL])
    if ("path" in members) == ("tokens" in members):
        raise case.invalid("a shards case needs exactly one of the keys 'path' and 'tokens'")
    if "path" in members and not members["path"].text():
        raise members["path"].expected("a path")
    if "seek" in members and (members["wrap"].flag() or members["seek"].count() > MAX_SEEK):
        raise case.invalid("seek must be at most 2^40, and does not go with wrap")
    layout = members["layout"].choice("layout", LAYOUTS)
    return ShardCase(
        members["path"].text() if "path" in members else _decode_tokens(members["tokens"], layout),
        layout,
        members["batch_size"].count(least=1),
        members["seq_length"].count(least=1),
        members["wrap"].flag(),
        members["batches"].count(),
        **{key: members[key].count(least) for key, least in _OPTIONAL.items() if key in members},
    )


def _decode_tokens(shards: Json, layout: str) -> dict[str, tuple[int, ...]]:
    limit = {"u16": 2**16, "megatron": 2**31}.get(layout, 2**32)
    for name, tokens in shards.members().items():
        if not (name.isascii() and name.isalnum() and len(name) < 100):
            raise shards.invalid(f"the name of a shard may have only letters and digits, not {quoted(name)}")
        if not all(0 <= token < limit for token in tokens.integers()):
            raise tokens.invalid(f"an id in the layout {layout} must be from 0 to {limit - 1}")
    return {name: tokens.integers() for name, tokens in shards.members().items()}


def encode(case: ShardCase) -> dict[str, Any]:
    place: dict[str, Any]
    if isinstance(case.source, str):
        place = {"path": case.source}
    else:
        place = {"tokens": {name: list(ids) for name, ids in case.source.items()}}
    settings = {key: value for key, value in vars(case).items() if key != "source" and value is not None}
    return {"kind": "shards", **place, **settings}


encode_result = vars


def decode_result(answer: Json, _: ShardCase) -> ShardResult:
    inputs, targets = (
        [[list(row.integers()) for row in batch.items()] for batch in answer.member(key).items()]
        for key in ("inputs", "targets")
    )
    return ShardResult(inputs, targets, answer.member("epochs").integer())
