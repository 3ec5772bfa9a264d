"""Writes docs/laws.md from the registries of laws and mutants. --check only says whether it is stale."""

import sys
from itertools import groupby
from pathlib import Path

from tapelaws.laws import select
from tapelaws.mutants import MUTANTS

PAGE = Path(__file__).parent.parent / "docs" / "laws.md"
OPENING = """\
# The laws

<!-- Written by ci/law_page.py. Change the laws, and run it again. -->

`tapelaws check` checks these {laws} laws, and [checking](checking.md) says how. The terms are those of the
[specification](specification.md) and of the page on [optimizers](optimizers.md).
Beside each law are the cases of a default run, and the mutants that it
must catch: copies of the reference with one fault each, {mutants} in all. To see one fail, run
`tapelaws check --backend mutant:NAME --law LAW`.
"""


def row(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"


def page() -> str:
    laws = select()
    lines = [OPENING.format(laws=len(laws), mutants=len(MUTANTS)).rstrip()]
    for module, family in groupby(laws, key=lambda law: law.body.__module__):
        title = module.rpartition(".")[2].replace("_", " ").capitalize().replace("Vjp", "VJP")
        lines += ["", f"## {title}", "", row("Law", "Statement", "Cases", "Catches"), "|---|---|--:|---|"]
        for law in family:
            caught = [f"`{m.name}`: {m.fault}" for m in MUTANTS.values() if m.caught_by == law.id]
            lines.append(row(f"`{law.id}`", law.statement, law.examples, "<br>".join(caught)))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/laws.md is stale: run ci/law_page.py")
