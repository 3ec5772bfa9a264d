"""The scoreboard as one HTML page."""

from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

from tapelaws.certify.reports.markup import case_and_script, document, table, tag
from tapelaws.certify.scoreboard import tables
from tapelaws.certify.scoreboard.entries import SECTIONS, Entry, Fault, Mark

_SIGNS = {"passed": "✓", "failed": "✗", "inconclusive": "?", "waived": "~"}
_SHORT_NAMES = {"float32": "f32", "float64": "f64", "bfloat16": "bf16", "float16": "f16"}
_HOW_TO_READ = (
    "Each mark is one law in one dtype, at the level correct. A failed mark links to the smallest case that "
    "shows the fault. An empty cell was not covered. One failing case fails a mark, so read the case before "
    "you judge a library, and mind that the runs may differ in size."
)
_HOW_TO_REPLAY = (
    "To replay a finding, save its case as case.json and give that to tapelaws run, with its backend."
)


def as_html(entries: Sequence[Entry]) -> bytes:
    return document("tapelaws scoreboard", _sections(entries))


def _sections(entries: Sequence[Entry]) -> Iterator[Element]:
    grids = {section: rows for section in SECTIONS if (rows := tables.grid(entries, section))}
    yield tag("nav", *(tag("a", name, href=f"#{_slug(name)}") for name in [*grids, "findings"]))
    yield _of_text(tables.libraries(entries))
    for entry in (entry for entry in entries if entry.objections):
        reasons = tag("ul", *(tag("li", why) for why in entry.objections))
        yield tag("details", tag("summary", f"Why else {entry.name} is not certified"), reasons)
    yield _heading("overview")
    yield _of_text(tables.overview(entries))
    yield tag("p", _HOW_TO_READ)
    yield tag(
        "p", *(tag("span", f"{sign} {status}", class_=f"mark {status}") for status, sign in _SIGNS.items())
    )
    for section, rows in grids.items():
        yield _heading(section)
        yield _grid(entries, rows)
    yield _heading("findings")
    yield tag("p", _HOW_TO_REPLAY if any(entry.faults for entry in entries) else "There are none.")
    for column, entry in enumerate(entries):
        if entry.faults:
            yield tag("h3", entry.name)
        yield from (_finding(fault, _anchor(column, entry, fault)) for fault in entry.faults)


def _slug(name: str) -> str:
    return name.replace(" ", "-")


def _heading(name: str) -> Element:
    return tag("h2", name.capitalize(), id=_slug(name))


def _anchor(column: int, entry: Entry, fault: Fault) -> str:
    return f"finding-{column}-{entry.faults.index(fault)}"


def _of_text(rows: Iterable[list[str]]) -> Element:
    headings, *others = rows
    return table(
        headings, (tag("tr", tag("th", name), *(tag("td", x) for x in cells)) for name, *cells in others)
    )


def _grid(entries: Sequence[Entry], rows: dict[str, list[list[Mark]]]) -> Element:
    columns = [column for column in range(len(entries)) if any(cells[column] for cells in rows.values())]

    def cell(column: int, marks: list[Mark]) -> Element:
        return tag(
            "td", *(_mark(mark, [_anchor(column, entries[column], x) for x in mark.faults]) for mark in marks)
        )

    lines = (
        tag("tr", tag("th", name), *(cell(k, cells[k]) for k in columns)) for name, cells in rows.items()
    )
    return table(["", *(entries[column].name for column in columns)], lines, style="grid")


def _mark(mark: Mark, anchors: list[str]) -> Element:
    text = f"{_SIGNS[mark.status]} {_SHORT_NAMES.get(mark.dtype, mark.dtype)}"
    links: list[Element | str] = [
        tag("a", f"+{k}" if k else text, href=f"#{anchor}") for k, anchor in enumerate(anchors)
    ]
    judged = "" if mark.judged is None else f", {mark.judged} cases judged"
    title = f"{mark.law} in {mark.dtype}: {mark.status}{judged}"
    return tag("span", *(links or [text]), class_=f"mark {mark.status}", title=title)


def _finding(fault: Fault, anchor: str) -> Element:
    first_line, _, rest = fault.message.partition("\n")
    return tag(
        "section",
        tag("h4", first_line),
        tag("pre", rest),
        *case_and_script(fault.case, fault.script),
        id=anchor,
    )
