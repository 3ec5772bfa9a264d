"""Any case as JSON: the version, the kind, and files that hold one case or many."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from tapelaws.formats.json_values import Json
from tapelaws.formats.optimizer_json import decode_optimizer, encode_optimizer, encode_optimizer_result
from tapelaws.formats.search_json import decode_search, encode_search
from tapelaws.formats.shard_json import decode_shards, encode_shards
from tapelaws.formats.tape_json import decode_tape, encode_tape, encode_tape_result
from tapelaws.formats.training_json import decode_training, encode_training, encode_training_result
from tapelaws.model.backend import Case, Result
from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.model.refusals import InvalidCase, Refusal, Unsupported, no_such
from tapelaws.model.search_cases import SearchCase, SearchResult
from tapelaws.model.shard_cases import ShardCase, ShardResult
from tapelaws.model.training_cases import TrainingCase, TrainingResult

FORMAT = 1
_DECODERS: dict[str, Callable[[Json], Case]] = {
    "tape": decode_tape,
    "optimizer": decode_optimizer,
    "shards": decode_shards,
    "training": decode_training,
    "search": decode_search,
}


def decode_case(document: object) -> Case:
    case = Json(document)
    if "case" in case.members() and "kind" not in case.members():
        case = case.member("case")  # A record that keeps notes beside its case.
    version = case.members().get("format", Json(FORMAT)).integer()
    if version != FORMAT:
        raise Unsupported(f"case format {version}; this release of tapelaws reads format {FORMAT}")
    kind = case.member("kind").text()
    if kind not in _DECODERS:
        raise Unsupported(no_such("kind of case", kind, _DECODERS))
    return _DECODERS[kind](case)


def encode_case(case: Case) -> dict[str, Any]:
    if isinstance(case, SearchCase):
        return {"format": FORMAT, **encode_search(case)}
    if isinstance(case, TrainingCase):
        return {"format": FORMAT, **encode_training(case)}
    if isinstance(case, ShardCase):
        return {"format": FORMAT, **encode_shards(case)}
    return {"format": FORMAT, **(encode_tape(case) if isinstance(case, TapeCase) else encode_optimizer(case))}


def encode_result(result: Result) -> dict[str, Any]:
    if isinstance(result, TrainingResult):
        return encode_training_result(result)
    if isinstance(result, ShardResult | SearchResult):
        return dict(vars(result))
    return encode_tape_result(result) if isinstance(result, TapeResult) else encode_optimizer_result(result)


def encode_refusal(refusal: Refusal) -> dict[str, str]:
    if isinstance(refusal, Unsupported):
        return {"unsupported": str(refusal)}
    return {"refused": f"{type(refusal).__name__}: {refusal}"}


def case_texts(content: bytes) -> Iterator[tuple[int, str]]:
    """The text of each case in a JSON or JSON Lines file, with the number of the line it starts on."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InvalidCase(f"not UTF-8 or UTF-16 text (byte {error.start})") from None
    lines = [(number, line) for number, line in enumerate(re.split("\r\n|\r|\n", text), 1) if line.strip()]
    if len(lines) > 1 and not any(_is_whole_case(line) for _, line in lines):
        yield 1, text
    else:
        yield from lines


def _is_whole_case(line: str) -> bool:
    """Whether this line shows the file to be JSON Lines. No line of a case spread over several does."""
    try:
        document = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(document, dict) and ("kind" in document or "case" in document)


def parse_case(text: str) -> Case:
    return decode_case(parse_json(text))


def parse_json(text: str) -> object:
    try:
        return json.loads(
            text, object_pairs_hook=_without_repeats, parse_int=_keeping_negative_zero, parse_float=_finite
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        raise InvalidCase(f"not JSON: {error.msg} ({place})") from None
    except ValueError:
        raise InvalidCase("an integer has too many digits") from None
    except RecursionError:
        raise InvalidCase("the JSON is nested too deeply") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidCase(f"the key {key!r} appears twice in one object")
    return members


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise InvalidCase(f'{digits[:40]} is too large for a float; for an infinity, write "inf"')
    return number


def _keeping_negative_zero(digits: str) -> float:
    return -0.0 if digits == "-0" else int(digits)
