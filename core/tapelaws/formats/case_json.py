"""Any case as JSON: the version, the kind, and files that hold one case or many."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from tapelaws.formats.files import decode_text
from tapelaws.formats.json_text import parse_json
from tapelaws.formats.json_values import Json
from tapelaws.formats.optimizer_json import decode_optimizer, encode_optimizer, encode_optimizer_result
from tapelaws.formats.search_json import decode_search, encode_search
from tapelaws.formats.shard_json import decode_shards, encode_shards
from tapelaws.formats.tape_json import decode_tape, encode_tape, encode_tape_result
from tapelaws.formats.training_json import decode_training, encode_training, encode_training_result
from tapelaws.model import limits
from tapelaws.model.backend import Case, Result
from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.model.footprints import require_room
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
    """Every case from outside comes through here, so one that is too large reaches no backend."""
    case = Json(document)
    if isinstance(document, list):
        raise InvalidCase("expected an object, not a list; write several cases one a line, without brackets")
    if "kind" not in case.members():
        if "case" not in case.members():
            raise case.missing("kind", "case")
        case = case.member("case")  # A record that keeps notes beside its case.
    version = case.members().get("format", Json(FORMAT)).integer()
    if version != FORMAT:
        raise Unsupported(f"case format {version}; this release of tapelaws reads format {FORMAT}")
    kind = case.member("kind").text()
    if kind not in _DECODERS:
        raise Unsupported(no_such("kind of case", kind, _DECODERS))
    decoded = _DECODERS[kind](case)
    require_room(decoded)
    return decoded


def encode_case(case: Case) -> dict[str, Any]:
    match case:
        case TapeCase():
            members = encode_tape(case)
        case ShardCase():
            members = encode_shards(case)
        case TrainingCase():
            members = encode_training(case)
        case SearchCase():
            members = encode_search(case)
        case _:
            members = encode_optimizer(case)
    return {"format": FORMAT, **members}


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
    text = decode_text(content)
    if _is_one_a_line(text):
        yield from _lines(text)
    else:
        yield 1, text


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Those that are not blank. Files that were joined end to end keep a byte-order mark each."""
    for number, found in enumerate(re.finditer("\ufeff*([^\r\n]*)[\r\n]?", text), 1):
        if found[1].strip():
            yield number, found[1]


def _is_one_a_line(text: str) -> bool:
    """One case may be spread over lines in any way, and any line of several cases may be broken."""
    first = [line for _, line in islice(_lines(text), 2)]
    if len(first) < 2 or isinstance(_parsed(first[0]), dict):
        return True
    if not ('"kind"' in text or '"case"' in text) or _parsed(text) is not None:
        return False
    documents = (_parsed(line) for _, line in _lines(text))
    return any(isinstance(one, dict) and {"kind", "case"} & one.keys() for one in documents)


def _parsed(text: str) -> object:
    try:
        return json.loads(text) if len(text) <= limits.MAX_LINE_BYTES else None
    except (ValueError, RecursionError):
        return None


def parse_case(text: str) -> Case:
    return decode_case(parse_json(text))
