"""The tables of docs/frameworks.md that follow from docs/certificates."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from frameworks import KEPT, RUNS

from tapelaws.certify.scoreboard import tables
from tapelaws.certify.scoreboard.entries import SECTIONS, Entry, read_entries
from tapelaws.model.tensors import DTYPES

VARIANTS = ("torch-foreach", "torch-fused", "jax-jit")
CONVENTIONS = (
    "traversal order",
    "subnormals",
    "fma in matmul",
    "fma across ops",
    "ties in max",
    "unreached leaves",
)
MOST_OPS_NAMED = 4
_SHOWN_AS = {"passed": "yes", "failed": "no", "not covered": "", None: ""}


def entries(names: Iterable[str]) -> list[Entry]:
    return read_entries([KEPT / f"{name}.json" for name in names])


def _certificate(name: str) -> dict[str, dict[str, dict[str, str]]]:
    return json.loads((KEPT / f"{name}.json").read_text())


def runs() -> Iterator[list[str]]:
    heading, *rows = tables.libraries(entries(RUNS))
    yield [*heading[:-2], "correct", "repeatable", "ordered"]
    for name, row in zip(RUNS, rows, strict=True):
        areas = _certificate(name)["summary"].values()
        statuses = ([area[level] for area in areas] for level in ("correct", "repeatable", "ordered"))
        worst = (
            next((one for one in ("failed", "inconclusive", "passed") if one in own), None)
            for own in statuses
        )
        yield [*row[:-2], *(_SHOWN_AS.get(status, status) for status in worst)]


def overview() -> Iterator[list[str]]:
    return tables.overview(entries(name for name in RUNS if name not in VARIANTS))


def failures() -> Iterator[list[str]]:
    def failing(entry: Entry, section: str) -> Iterator[str]:
        for name, [marks] in tables.grid([entry], section).items():
            if dtypes := {mark.dtype for mark in marks if mark.status == "failed"}:
                yield name + "†" * dtypes.isdisjoint(DTYPES)

    yield ["library", *SECTIONS]
    for entry in entries(RUNS):
        yield [entry.name, *(", ".join(failing(entry, section)) for section in SECTIONS)]


def conventions() -> Iterator[list[str]]:
    yield ["library", *CONVENTIONS]
    for name, entry in zip(RUNS, entries(RUNS), strict=True):
        if CONVENTIONS[0] in (found := _certificate(name)["conventions"]):
            yield [entry.name, *(_in_brief(found.get(key, "")) for key in CONVENTIONS)]


def _in_brief(convention: str) -> str:
    if convention.startswith("flushed to zero in ") and (commas := convention.count(",")) > MOST_OPS_NAMED:
        return f"flushed to zero in {commas + 1} ops"
    return convention.replace("follows the shape of the graph, as a depth-first walk does", "depth first")


def _markdown(rows: Iterable[Sequence[str]]) -> str:
    heading, *others = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *others))


def page_of_frameworks() -> list[str]:
    """The page as it is, with each marked table written anew."""
    makers = {table.__name__: table for table in (runs, overview, failures, conventions)}
    text = (Path(__file__).parent.parent / "docs/frameworks.md").read_text(encoding="utf-8")
    marked = r"(<!-- ci/generate.py writes the table of (\w+)\. -->\n\n)(?:\|.*\n)*"
    return re.sub(marked, lambda match: match[1] + _markdown(makers[match[2]]()), text).splitlines()
