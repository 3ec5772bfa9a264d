"""Strategies that corrupt a valid input, and a loop that feeds what they make to a reader."""

import json
from collections import Counter
from contextlib import suppress

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tapelaws.model import Refusal

PIECES = [b"", b"\0", b"\xff", b"\xff" * 8, b"\x7f", b"\n", b'"', b"-", b"9", b"[", b"}", b"\\", b"\xc3"]
ODD_VALUES = [None, True, -1, 0, 3, 2**31, 2**63, 0.5, 1e308, "", "nan", "\0", "\ud800", [], [[]], [-1], {}]


@st.composite
def damaged_bytes(draw, content, places=None):
    """Up to three bytes or runs changed, added or lost, or the end cut off."""
    corrupted = bytearray(content)
    for _ in range(draw(st.sampled_from([1, 1, 2, 3]))):
        at = draw(st.sampled_from(places or range(len(content))))
        piece = draw(st.sampled_from(PIECES) | st.binary(min_size=1, max_size=1))
        lost = draw(st.sampled_from([len(piece)] * 5 + [0, 1, len(content)]))
        corrupted[at : at + lost] = piece
    return bytes(corrupted)


@st.composite
def with_an_odd_value(draw, document):
    """Still JSON, so it gets past the parser, which few changed bytes do."""
    copy = json.loads(json.dumps(document))
    places = _places(copy)
    parent, key = places[draw(st.sampled_from(range(len(places))))]
    if draw(st.sampled_from(range(6))):
        parent[key] = draw(st.sampled_from(ODD_VALUES))
    else:
        del parent[key]
    return json.dumps(copy).encode()


def damaged_json(document):
    return damaged_bytes(json.dumps(document).encode()) | with_an_odd_value(document)


def _places(value):
    if not isinstance(value, dict | list):
        return []
    keys = value if isinstance(value, dict) else range(len(value))
    return [place for key in keys for place in [(value, key), *_places(value[key])]]


def feed(strategy, read, examples=100):
    """`read` may return, or raise an error. Anything else would reach a user as a traceback."""
    outcomes = Counter()

    @seed(0)
    @settings(max_examples=examples, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(strategy)
    def one(content):
        outcomes["tried"] += 1
        with suppress(Refusal):
            read(content)
            outcomes["read"] += 1

    one()
    assert outcomes["read"] < outcomes["tried"], "no damage was noticed"
