"""The scoreboard's rows, for the page, the terminal and the docs alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tapelaws.certify.scoreboard.entries import SECTIONS, Entry, Mark
from tapelaws.model.tensors import ALL_DTYPES


def libraries(entries: Sequence[Entry]) -> Iterator[list[str]]:
    yield ["library", "versions", "run with", "cases", "findings", "verdict", "left out"]
    for one in entries:
        counts = [f"{one.cases:,}", str(one.findings)]
        yield [one.name, one.versions, one.settings, *counts, one.verdict, one.left_out]


def overview(entries: Sequence[Entry]) -> Iterator[list[str]]:
    """How many laws fared in each way, by section and dtype."""

    def cell(count: Counter[str]) -> str:
        waived = f", {count['waived']} waived" * bool(count["waived"])
        return f"{count['passed']} / {count['failed']} / {count['inconclusive']}{waived}" * bool(count)

    yield ["laws passed / failed / inconclusive", *(entry.name for entry in entries)]
    met = dict.fromkeys([*ALL_DTYPES, *(mark.dtype for entry in entries for mark in entry.marks)])
    for section in SECTIONS:
        for dtype in met:
            if any(counts := [entry.count(section, dtype) for entry in entries]):
                yield [f"{section}, {dtype}", *map(cell, counts)]


def grid(entries: Sequence[Entry], section: str) -> dict[str, list[list[Mark]]]:
    """By op or law, the marks of each library."""
    rows = defaultdict[str, list[list[Mark]]](lambda: [[] for _ in entries])
    for column, entry in enumerate(entries):
        for mark in entry.marks:
            if mark.section == section:
                rows[mark.row][column].append(mark)
    return dict(sorted(rows.items()))
