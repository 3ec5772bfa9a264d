"""Any case as JSON: the version, the kind, and files that hold one case or many."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tapelaws.formats.files import decode_text
from tapelaws.formats.footprints import require_case_memory
from tapelaws.formats.json_text import parse_json
from tapelaws.formats.json_values import Json
from tapelaws.formats.kinds import KINDS, kind_of
from tapelaws.model import limits
from tapelaws.model.backend import Case, Result
from tapelaws.model.refusals import InvalidCase, Refusal, Unsupported, no_such

FORMATS = (1, 2)


def decode_case(document: object) -> Case:
    """Every case from outside comes through here, so one that is too large reaches no backend."""
    case = Json(document)
    if isinstance(document, list):
        raise InvalidCase("expected an object, not a list; write several cases one a line, without brackets")
    if "kind" not in case.members():
        if "case" not in case.members():
            raise case.missing("kind", "case")
        case = case.member("case")  # A record that keeps notes beside its case.
    if (version := case.members().get("format", Json(1)).integer()) not in FORMATS:
        raise Unsupported(f"case format {version}; this release of tapelaws reads formats 1 and 2")
    if (name := case.member("kind").text()) not in KINDS:
        raise Unsupported(no_such("kind of case", name, KINDS))
    decoded = KINDS[name].decode(case)
    require_case_memory(KINDS[name].footprint(decoded))
    return decoded


def encode_case(case: Case) -> dict[str, Any]:
    return {"format": 1, **kind_of(case).encode(case)}


def encode_result(result: Result) -> dict[str, Any]:
    return kind_of(result).encode_result(result)


def encode_error(error: Refusal) -> dict[str, str]:
    if isinstance(error, Unsupported):
        return {"unsupported": str(error)}
    return {"refused": f"{type(error).__name__}: {error}"}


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
