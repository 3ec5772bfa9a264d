"""The scoreboard's rows, for the page, the terminal and the docs alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tapelaws.certify.scoreboard.entries import SECTIONS, Entry, Mark
from tapelaws.model.tensors import ALL_DTYPES


def libraries(entries: Sequence[Entry]) -> Iterator[list[str]]:
    yield ["library", "versions", "run with", "cases", "findings", "verdict"]
    for one in entries:
        yield [one.name, one.versions, one.settings, f"{one.cases:,}", str(len(one.faults)), one.verdict]


def overview(entries: Sequence[Entry]) -> Iterator[list[str]]:
    """For each section and dtype: how many laws passed, of those that the library covers."""
    yield ["laws passed", *(entry.name for entry in entries)]
    met = dict.fromkeys([*ALL_DTYPES, *(mark.dtype for entry in entries for mark in entry.marks)])
    for section in SECTIONS:
        for dtype in met:
            if any(counts := [entry.count(section, dtype) for entry in entries]):
                cells = (f"{count['passed']} of {count.total()}" if count else "" for count in counts)
                yield [f"{section}, {dtype}", *cells]


def grid(entries: Sequence[Entry], section: str) -> dict[str, list[list[Mark]]]:
    """By op or law, the marks of each library."""
    rows = defaultdict[str, list[list[Mark]]](lambda: [[] for _ in entries])
    for column, entry in enumerate(entries):
        for mark in entry.marks:
            if mark.section == section:
                rows[mark.row][column].append(mark)
    return dict(sorted(rows.items()))
