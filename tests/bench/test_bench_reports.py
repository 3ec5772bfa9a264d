"""The stored report, the table, and what counts as a regression."""

import json
from functools import reduce
from operator import getitem

import pytest

from support import ROOT
from tapelaws.bench.regressions import compare
from tapelaws.bench.report import Conditions, Outcome, Report, Row
from tapelaws.bench.report_json import as_json, read_report
from tapelaws.bench.table import as_text
from tapelaws.model import Refusal

STORED = ROOT / "tests/stored/bench-1.json"
MIB = 2**20


def report(seconds=(1, 1, 1), peer=(1, 1, 1), peak=100 * MIB, strict=None, about="shapes", status="timed"):
    own = Outcome(status, "a reason", list(seconds), 1, peak)
    peers = {"jax": Outcome(seconds=list(peer), first_call_seconds=12, peak_bytes=200 * MIB)}
    row = Row("work", about, own, strict and Outcome(seconds=list(strict)), peers)
    return Report("cpu", Conditions("calls", "tiny", 1), {}, {}, rows=[row])


def test_the_stored_report_is_read_and_written_as_it_was():
    assert json.loads(as_json(read_report(STORED))) == json.loads(STORED.read_text())


def places(value, path=()):
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in inside:
        yield (*path, key)
        yield from places(item, (*path, key))


@pytest.mark.parametrize("junk", [None, "x", 0, float("nan"), [], {}], ids=repr)
def test_a_damaged_report_is_refused_or_else_can_be_compared(tmp_path, junk):
    whole, refused = read_report(STORED), 0
    for *path, key in places(json.loads(STORED.read_text())):
        damaged = json.loads(STORED.read_text())
        reduce(getitem, path, damaged)[key] = junk
        (tmp_path / "old.json").write_text(json.dumps(damaged))
        try:
            compare(read_report(tmp_path / "old.json"), whole)
        except Refusal:
            refused += 1
    assert refused > 20


def test_the_table_has_ratios_round_by_round():
    text = " ".join(as_text(report((1, 4, 9), peer=(2, 4, 3), strict=(2, 8, 18))).split())
    assert "work 4 s 1.00 (0.75-2.00) shapes" in text
    assert "strict / fast work 8 s 2.00 (2.00-2.00)" in text
    assert "work 100.0 200.0 (0.50)" in text
    assert "jax work 12 s" in text


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ({}, {"seconds": [1.09] * 3}, None),
        ({}, {"seconds": [1.11] * 3}, "work: from 1 s to 1.11 s"),
        ({}, {"seconds": [0.7, 1.4, 2]}, None),
        ({"seconds": [0.9, 1, 2]}, {"seconds": [1.4] * 3}, None),
        ({}, {"seconds": [2] * 3, "peer": [2] * 3}, None),
        ({}, {"seconds": [3] * 3, "peer": [2] * 3}, "3.00 times"),
        ({}, {"peer": [0.5] * 3}, None),
        ({}, {"peak": 113 * MIB}, None),
        ({}, {"peak": 115 * MIB}, "peak memory from 100.0 to 115.0 MiB"),
        ({"peak": None}, {}, None),
        ({}, {"status": "left_out"}, "no longer timed: a reason"),
        ({"strict": [1] * 3}, {"strict": [2] * 3}, "work, strict: from 1 s to 2 s"),
        ({}, {"seconds": [9] * 3, "about": "other shapes"}, None),
    ],
)
def test_what_is_a_regression(old, new, found):
    regressions = compare(report(**old), report(**new)).regressions
    assert len(regressions) == bool(found)
    assert all(found in line for line in regressions)
