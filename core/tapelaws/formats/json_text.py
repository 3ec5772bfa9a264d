"""From text to JSON values, without the things that Python's parser lets pass in silence."""

import json
import math
from collections import Counter

from tapelaws.model import limits
from tapelaws.model.refusals import InvalidCase, quoted


def parse_json(text: str) -> object:
    require_line(len(text), "the JSON")
    try:
        return json.loads(
            text, object_pairs_hook=_without_repeats, parse_int=_keeping_negative_zero, parse_float=_finite
        )
    except json.JSONDecodeError as error:
        raise InvalidCase(f"not JSON: {_fault(error)}") from None
    except ValueError:
        raise InvalidCase("an integer has too many digits") from None
    except RecursionError:
        raise InvalidCase(f"the JSON is nested too deeply; the limit is {limits.MAX_DEPTH}") from None


def require_line(length: int, what: str) -> None:
    if length > limits.MAX_LINE_BYTES:
        raise InvalidCase(f"{what} is longer than the limit of {limits.in_units(limits.MAX_LINE_BYTES)}")


def _fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 20].partition("\n")[0]
    if not before and not after:
        return "it is empty"
    place = f"line {error.lineno}, column {error.colno}" if "\n" in error.doc else f"column {error.colno}"
    if before.endswith(",") and after.startswith(("]", "}")):
        return f"a comma stands before {after[0]!r} ({place})"
    return f"{error.msg.removesuffix(' at')} at {repr(after) if after else 'the end'} ({place})"


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidCase(f"the key {quoted(key)} appears twice in one object")
    return members


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise InvalidCase(f'{digits[:40]} is too large for a float; for an infinity, write "inf"')
    return number


def _keeping_negative_zero(digits: str) -> float:
    return -0.0 if digits == "-0" else int(digits)
