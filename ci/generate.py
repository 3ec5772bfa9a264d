"""Writes what follows from the registries and the kept certificates: three pages, and the engine's stubs.

--check only says whether they are stale.
"""

import inspect
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from framework_tables import page_of_frameworks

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

A law is a statement about gradients, optimizers or their files, with code that tests it on generated cases.
This page lists all {laws} laws that `tapelaws check` runs. Use it to look up a law that has failed, or to see
what is tested. [Checking](checking.md) says how to run them.

The statements use the terms of the [glossary](glossary.md), the [specification](specification.md) and
the page on [optimizers](optimizers.md). Above all, a tape is the list of recorded ops, a slot holds one
gradient, and a sweep is the walk back over a tape.

"Cases" is how many cases a default run draws. "Catches" lists the mutants on which the law must fail, which
shows that it can. A mutant is a copy of our NumPy reference with one planted fault, and there are {mutants}.
To see a law catch one, run `tapelaws check --backend mutant:NAME --law LAW`."""
OPS = """\
# The ops

<!-- {notice} -->

This page lists every built-in op, with the exact formula of its value and of its gradients. Use it to see
which ops there are, or to match our bits. A library that only needs to be correct may use
[other formulas](error-bounds.md#ops).

To read the table:

- "It sends" is the op's backward function: what it adds to the gradient of each operand, in order.
- y is the op's value, and g is the gradient of y.
- Every arithmetic operator is one rounding. A sum or a dot adds in the order of the
  [profile](specification.md#profiles), `strict` or `fast`.
- S(t) undoes a broadcast, by [summing t](specification.md#ops) to the shape of the operand.
- An op that is made of other ops has a body, which is its definition in those ops. A sweep through the body
  is a [backward pass](specification.md#gradients) over that definition.
- An argument's default follows its `=`.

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


def page_of_ops() -> list[str]:
    lines = [OPS.format(notice=NOTICE)]
    for op in sorted(computed(), key=lambda op: op.name):
        lines.append(row(f"`{op.usage}`", "yes" * bool(op.body), op.statement, what_it_sends(op)))
    return lines


def stubs() -> list[str]:
    def typed(op: Op, one: inspect.Parameter) -> str:
        field = op.fields.get(one.name)
        kind = TYPES.get(field.kind, "int | Sequence[int]") if field else "Tensor | ArrayLike"
        default = "" if one.default is one.empty else f"{' | None' * (one.default is None)} = {one.default!r}"
        return f"{'*' * (one.kind is one.VAR_POSITIONAL)}{one.name}: {kind}{default}"

    def method(op: Op) -> str:
        others = (typed(op, one) for one in op.parameters[1:])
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
    "docs/frameworks.md": page_of_frameworks,
    "engine/tapelaws/engine/_composites.pyi": stubs,
}

if __name__ == "__main__":
    for name, lines in FILES.items():
        path, text = ROOT / name, "\n".join(lines()) + "\n"
        if sys.argv[1:] != ["--check"]:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{name} is stale: run ci/generate.py")
