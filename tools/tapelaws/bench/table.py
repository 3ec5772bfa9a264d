"""A report as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tapelaws.bench.implementations import COMPILERS
from tapelaws.bench.report import Outcome, Report, Row, Spread

WHAT_IS_TIMED = {
    "calls": "Each time is of one call from Python, on inputs that the library already holds.",
    "cases": "Each time is of one whole case: taking in the inputs, recording, sweeping, and handing back\n"
    "the gradients, and over a pipe the JSON too. A step has no update. Peers get the same cases.",
}
MOST_NAMES_LISTED = 4


def as_text(report: Report) -> str:
    conditions, peers = report.conditions, report.peers
    rows = [row for row in report.rows if row.backend.timed]
    threads = f"{conditions.threads} thread{'s' * (conditions.threads > 1)}"
    hardware = ", ".join(
        report.hardware[key] for key in ("gpu", "processor", "instruction_set") if key in report.hardware
    )
    blocks = [
        [
            f"{report.backend} on {hardware}; {threads}, size {conditions.size}, float32",
            ", ".join(f"{library} {version}" for library, version in report.versions.items()),
            *WHAT_IS_TIMED[conditions.timed].splitlines(),
        ],
        _times(rows, peers),
        _strict(rows),
        _memory(rows, peers),
        _compiling(rows, [peer for peer in peers if peer in COMPILERS]),
        list(_notes(report)),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def in_time_units(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{_digits(seconds * scale, 3)} {unit}"


def in_mebibytes(size: int | None) -> str:
    return "-" if size is None else f"{size / 2**20:.1f}"


def with_spread(ratio: Spread | None) -> str:
    if ratio is None:
        return "-"
    low, middle, high = (f"{value:.2f}" if 0.1 <= ratio.median < 10 else _digits(value, 3) for value in ratio)
    return f"{middle} ({low}-{high})"


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]


def _digits(value: float, count: int) -> str:
    return np.format_float_positional(value, count, fractional=False, trim="-")


def _section(title: str, headings: Sequence[str], lines: Sequence[Sequence[str]]) -> list[str]:
    return [title, *aligned([["workload", *headings], *lines])] if lines else []


def _times(rows: Sequence[Row], peers: Sequence[str]) -> list[str]:
    def ratio(row: Row, name: str) -> str:
        peer = row.peers[name]
        return peer.status if peer.status in ("failed", "wrong") else with_spread(row.backend.over(peer))

    lines = [
        [row.name, in_time_units(row.backend.time.median), *(ratio(row, peer) for peer in peers), row.about]
        for row in rows
    ]
    ratios = " / the peer's, lower is better: the median of the rounds (and their quartiles)"
    return _section("Time" + ratios * bool(peers), ["time", *peers, ""], lines)


def _strict(rows: Sequence[Row]) -> list[str]:
    lines = [
        [row.name, in_time_units(row.strict.time.median), with_spread(row.strict.over(row.backend))]
        for row in rows
        if row.strict and row.strict.timed
    ]
    return _section("The strict profile", ["time", "strict / fast"], lines)


def _memory(rows: Sequence[Row], peers: Sequence[str]) -> list[str]:
    def beside(own: int, theirs: int | None) -> str:
        # Below a mebibyte, a ratio would only compare the allocators' slack.
        return in_mebibytes(theirs) + (
            f" ({own / theirs:.2f})" if theirs and min(own, theirs) >= 2**20 else ""
        )

    lines = [
        [row.name, in_mebibytes(own), *(beside(own, row.peers[peer].peak_bytes) for peer in peers)]
        for row in rows
        if (own := row.backend.peak_bytes) is not None
    ]
    title = "Peak memory in MiB, inputs included" + " (and ours / the peer's)" * bool(peers)
    return _section(title, ["ours", *peers], lines)


def _compiling(rows: Sequence[Row], compilers: Sequence[str]) -> list[str]:
    def first_call(outcome: Outcome) -> str:
        return in_time_units(outcome.first_call_seconds) if outcome.first_call_seconds else "-"

    lines = [
        [row.name, *(first_call(row.peers[peer]) for peer in compilers)]
        for row in rows
        if any(row.peers[peer].timed for peer in compilers)
    ]
    return _section("The first call, which compiles, and is in none of the times above", compilers, lines)


def _notes(report: Report) -> Iterator[str]:
    for peer, why in report.absent.items():
        yield f"{peer} is absent: {why}"
    alike = defaultdict(list)
    for row in report.rows:
        for implementation, outcome in (
            (report.backend, row.backend),
            ("strict", row.strict),
            *row.peers.items(),
        ):
            if outcome and not outcome.timed:
                alike[implementation, outcome.status, outcome.why].append(row.name)
    for (implementation, status, why), names in alike.items():
        verb = {"left_out": "is left out of", "failed": "FAILED on", "wrong": "is WRONG on"}[status]
        brief = status == "left_out" and implementation != report.backend
        yield f"{implementation} {verb} {_listed(names) if brief else ', '.join(names)}: {why}"
    without_it = (row for row in report.rows if "reference" not in row.peers)
    if alone := [row.name for row in without_it if row.checked_against == ["reference"]]:
        yield f"no peer ran {_listed(alone)}, so the reference checked the same work at the tiny size"


def _listed(names: Sequence[str]) -> str:
    if len(names) <= MOST_NAMES_LISTED:
        return ", ".join(names)
    return f"{names[0]} and {len(names) - 1} more"
