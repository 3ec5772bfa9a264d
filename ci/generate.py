"""Writes what follows from the registries: two pages of the docs, and the stubs of the engine's composites.

--check only says whether they are stale.
"""

import inspect
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from tapelaws.engine.composites import KERNELS
from tapelaws.laws import select
from tapelaws.laws.each_op import what_it_sends
from tapelaws.mutants import MUTANTS
from tapelaws.ops import Op
from tapelaws.ops.conveniences import Conveniences
from tapelaws.ops.registry import computed

ROOT = Path(__file__).parent.parent
NOTICE = "Written by ci/generate.py. Change the source, and run it again."
LAWS = """\
# The laws

<!-- {notice} -->

`tapelaws check` checks these {laws} laws, and [checking](checking.md) says how. The terms are those of the
[specification](specification.md) and of the page on [optimizers](optimizers.md).
Beside each law are the cases of a default run, and the mutants that it
must catch: copies of the reference with one fault each, {mutants} in all. To see one fail, run
`tapelaws check --backend mutant:NAME --law LAW`."""
OPS = """\
# The ops

<!-- {notice} -->

Each op's value, and what it sends its operands when its own gradient is g. y is its value.
Every operator is one rounding, and S undoes a broadcast: see the [specification](specification.md).
A field's default follows its `=`.

| Op | Made of other ops | Value | It sends |
|---|---|---|---|"""
STUBS = """\
# {notice}

from collections.abc import Sequence

from numpy.typing import ArrayLike

from tapelaws.engine._native import Tensor

class Composites:"""
TYPES = {"flag": "bool", "integer": "int", "number": "float", "text": "str"}


def row(*columns: object) -> str:
    return "| " + " | ".join(" ".join(str(one).split()).replace("|", r"\|") for one in columns) + " |"


def page_of_laws() -> list[str]:
    laws = select()
    lines = [LAWS.format(notice=NOTICE, laws=len(laws), mutants=len(MUTANTS))]
    for module, family in groupby(laws, key=lambda law: law.body.__module__):
        title = module.rpartition(".")[2].replace("_", " ").capitalize()
        lines += ["", f"## {title}", "", row("Law", "Statement", "Cases", "Catches"), "|---|---|--:|---|"]
        for law in family:
            caught = [f"`{m.name}`: {m.fault}" for m in MUTANTS.values() if m.caught_by == law.id]
            lines.append(row(f"`{law.id}`", law.statement, law.examples, "<br>".join(caught)))
    return lines


def parameters_of(op: Op) -> list[inspect.Parameter]:
    listed = inspect.signature(op.body or op.shape_rule).parameters.values()
    return [one.replace(annotation=one.empty) for one in listed]


def page_of_ops() -> list[str]:
    lines = [OPS.format(notice=NOTICE)]
    for op in sorted(computed(), key=lambda op: op.name):
        call = f"`{op.name}({', '.join(map(str, parameters_of(op)))})`"
        lines.append(row(call, "yes" * bool(op.body), op.statement, what_it_sends(op)))
    return lines


def stubs() -> list[str]:
    def typed(op: Op, one: inspect.Parameter) -> str:
        field = op.fields.get(one.name)
        kind = TYPES.get(field.kind, "int | Sequence[int]") if field else "Tensor | ArrayLike"
        default = "" if one.default is one.empty else f"{' | None' * (one.default is None)} = {one.default!r}"
        return f"{'*' * (one.kind is one.VAR_POSITIONAL)}{one.name}: {kind}{default}"

    def method(op: Op) -> str:
        others = (typed(op, one) for one in parameters_of(op)[1:])
        return f"    def {op.name}({', '.join(['self', *others])}) -> Tensor: ..."

    methods = [method(op) for op in computed() if op not in KERNELS and not hasattr(Conveniences, op.name)]
    source = "\n".join([STUBS.format(notice=NOTICE), *(methods or ["    ..."])])
    tidy = [sys.executable, "-m", "ruff", "--quiet"]
    for command in (["check", "--fix-only"], ["format"]):
        arguments = [*tidy, *command, "--stdin-filename", "stubs.pyi"]
        source = subprocess.run(
            arguments, input=source, cwd=ROOT, capture_output=True, text=True, check=True
        ).stdout
    return source.splitlines()


FILES = {
    "docs/laws.md": page_of_laws,
    "docs/ops.md": page_of_ops,
    "engine/tapelaws/engine/_composites.pyi": stubs,
}

if __name__ == "__main__":
    for name, lines in FILES.items():
        path, text = ROOT / name, "\n".join(lines()) + "\n"
        if sys.argv[1:] != ["--check"]:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{name} is stale: run ci/generate.py")
