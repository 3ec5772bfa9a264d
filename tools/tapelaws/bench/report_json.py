"""A report as JSON, format 1. docs/performance.md describes it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tapelaws.bench.report import STATUSES, Conditions, Outcome, Report, Row, Spread
from tapelaws.formats.files import read_text
from tapelaws.formats.json_text import parse_json
from tapelaws.formats.json_values import Json
from tapelaws.model.refusals import InvalidCase, Unsupported, located

FORMAT = 1
LEAST_SECONDS, MOST_SECONDS = 1e-12, 1e9


def as_json(report: Report) -> bytes:
    document = {
        "report": "bench",
        "format": FORMAT,
        "backend": report.backend,
        **asdict(report.conditions),
        "hardware": report.hardware,
        "versions": report.versions,
        "absent": report.absent,
        "workloads": [_encode_row(row) for row in report.rows],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def read_report(path: Path) -> Report:
    """Keys that it does not know are passed over, so that a later release may add some."""
    text = read_text(path)
    with located(str(path)):
        document = Json(parse_json(text))
        if not isinstance(document.raw, dict) or document.raw.get("report") != "bench":
            raise InvalidCase("it is not a report of `tapelaws bench --json`")
        if (found := document.member("format").integer()) != FORMAT:
            raise Unsupported(f"it has format {found}, and this release reads format {FORMAT}")
        member = document.member
        timed: Any = member("timed").choice("way of timing", ("calls", "cases"))
        return Report(
            member("backend").text(),
            Conditions(timed, member("size").text(), member("threads").count(1)),
            _texts(member("hardware")),
            _texts(member("versions")),
            _texts(member("absent")),
            [_decode_row(row) for row in member("workloads").items()],
        )


def _encode_row(row: Row) -> dict[str, Any]:
    return {
        "name": row.name,
        "about": row.about,
        "checked_against": row.checked_against,
        "backend": _encode_outcome(row.backend),
        "strict": row.strict and _encode_outcome(row.strict, row.strict.over(row.backend)),
        "peers": {name: _encode_outcome(peer, row.backend.over(peer)) for name, peer in row.peers.items()},
    }


def _encode_outcome(outcome: Outcome, ratio: Spread | None = None) -> dict[str, Any]:
    if not outcome.timed:
        return {"status": outcome.status, "why": outcome.why}
    return {
        "status": outcome.status,
        "time": outcome.time._asdict(),
        **({"ratio": ratio._asdict()} if ratio else {}),
        "seconds": outcome.seconds,
        "first_call_seconds": outcome.first_call_seconds,
        "peak_bytes": outcome.peak_bytes,
    }


def _decode_row(row: Json) -> Row:
    strict = row.member("strict")
    return Row(
        row.member("name").text(),
        row.member("about").text(),
        _decode_outcome(row.member("backend")),
        None if strict.raw is None else _decode_outcome(strict),
        {name: _decode_outcome(peer) for name, peer in row.member("peers").members().items()},
        [name.text() for name in row.member("checked_against").items()],
    )


def _decode_outcome(outcome: Json) -> Outcome:
    if (status := outcome.member("status").choice("status", STATUSES)) != "timed":
        return Outcome(status, outcome.member("why").text())
    rounds, peak = outcome.member("seconds"), outcome.member("peak_bytes")
    if not rounds.items():
        raise rounds.invalid("there are no rounds")
    return Outcome(
        seconds=[_seconds(one) for one in rounds.items()],
        first_call_seconds=_seconds(outcome.member("first_call_seconds")),
        peak_bytes=None if peak.raw is None else peak.count(),
    )


def _seconds(value: Json) -> float:
    raw = value.raw
    if isinstance(raw, bool) or not isinstance(raw, int | float) or not LEAST_SECONDS <= raw <= MOST_SECONDS:
        raise value.expected("a time in seconds")
    return float(raw)


def _texts(mapping: Json) -> dict[str, str]:
    return {key: value.text() for key, value in mapping.members().items()}
