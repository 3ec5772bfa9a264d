"""The kinds of case, each with its JSON, the memory that it needs and the features that it uses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tapelaws.formats import (
    features,
    footprints,
    optimizer_json,
    search_json,
    shard_json,
    tape_json,
    training_json,
)
from tapelaws.formats.json_values import Json
from tapelaws.model.backend import Case, Result
from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult
from tapelaws.model.refusals import InvalidCase
from tapelaws.model.search_cases import SearchCase, SearchResult
from tapelaws.model.shard_cases import ShardCase, ShardResult
from tapelaws.model.training_cases import TrainingCase, TrainingResult


@dataclass(frozen=True)
class Kind:
    name: str
    case_type: type
    result_type: type
    decode: Callable[[Json], Case]
    encode: Callable[[Any], dict[str, Any]]
    decode_result: Callable[[Json, Any], Result]
    encode_result: Callable[[Any], dict[str, Any]]
    footprint: Callable[[Any], int]
    features: Callable[[Any], set[str]] = lambda _: set()


def _kind(name: str, case: type, result: type, json: Any, *others: Any) -> Kind:
    """`json` is the kind's module."""
    return Kind(name, case, result, json.decode, json.encode, json.decode_result, json.encode_result, *others)


_KINDS = (
    _kind("tape", TapeCase, TapeResult, tape_json, footprints.of_tape, features.of_tape),
    _kind("optimizer", OptimizerCase, OptimizerResult, optimizer_json, footprints.of_run, features.of_run),
    _kind("shards", ShardCase, ShardResult, shard_json, footprints.of_reading, features.of_reading),
    _kind("training", TrainingCase, TrainingResult, training_json, footprints.of_training),
    _kind("search", SearchCase, SearchResult, search_json, footprints.of_search),
)
KINDS = {kind.name: kind for kind in _KINDS}


def kind_of(case_or_result: Case | Result) -> Kind:
    for kind in KINDS.values():
        if isinstance(case_or_result, (kind.case_type, kind.result_type)):
            return kind
    raise InvalidCase(f"expected a case, not {type(case_or_result).__name__}")


def features_of(case: Case) -> set[str]:
    return kind_of(case).features(case)
