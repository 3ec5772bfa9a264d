"""Writes cases as scripts and runs them. What goes into a bug report is therefore what was run."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from textwrap import indent
from typing import Any

import numpy as np

from tapelaws.backends.foreign import Foreign, described
from tapelaws.backends.frameworks.phrasebook import Phrasebook
from tapelaws.backends.tables import Plan
from tapelaws.model.backend import Case, Hello, Result
from tapelaws.model.cases import Layout, TapeCase
from tapelaws.model.features import features_of
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult, RuleSpec
from tapelaws.model.refusals import Unavailable, Unsupported
from tapelaws.model.tensors import Array, Slot
from tapelaws.playback.tapes import shapes_of

Naming = Callable[[Array], str]


class Scripted(Foreign):
    def __init__(self, book: Phrasebook) -> None:
        self.book, self._globals = book, dict[str, Any]()
        # One function for each structure, so that a framework that compiles can keep what it compiled.
        self._function = lru_cache(maxsize=8)(self._defined)

    def greeting(self) -> Hello:
        try:
            exec(f"import numpy as np\n{self.book.imports}\n{self.book.gradients}", self._globals)
        except Exception as error:
            needs = " and ".join(self.book.libraries)
            raise Unavailable(
                f"the backend {self.book.hello.name} needs {needs}: {described(error)}"
            ) from None
        versions = {library: version(library) for library in self.book.libraries}
        return replace(self.book.hello, ops=("leaf", "constant", *self.book.ops), versions=versions)

    def answer(self, case: Case) -> Result:
        arrays: list[Array] = []

        def named(array: Array) -> str:
            arrays.append(array)
            return f"arrays[{len(arrays) - 1}].copy()"

        scope, body = {**self._globals, "arrays": arrays}, self._body(case, named)
        if isinstance(case, TapeCase):
            scope["forward"] = self._function(self._forward(case))
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            exec(body, scope)
        if isinstance(case, TapeCase):
            return Plan.of(case, self.hello()).result(scope["outputs"], scope["grads"])
        return OptimizerResult(scope["history"], scope.get("scales"))

    def script(self, case: Case) -> str:
        """It ends with `outputs` and `grads`, or with `history`: the parameters after each step."""
        parts = [f"import numpy as np\n{self.book.imports}"]
        parts += [self.book.gradients, self._forward(case)] if isinstance(case, TapeCase) else []
        return "\n\n".join(part.strip() for part in (*parts, self._body(case, _literal))) + "\n"

    def _defined(self, source: str) -> Any:
        scope = dict(self._globals)
        exec(source, scope)
        return scope["forward"]

    def _body(self, case: Case, name: Naming) -> str:
        if isinstance(case, TapeCase):
            body = self._sweep(case, name)
        elif isinstance(case, OptimizerCase):
            body = self._steps(case, name)
        else:
            raise Unsupported(f"{self.book.hello.name} runs only tapes and optimizers")
        context = self.book.for_dtype.get(case.dtype)
        return f"with {context}:\n{indent(body, '    ')}" if context else body

    def _forward(self, case: TapeCase) -> str:
        plan, shapes = Plan.of(case, self.hello()), shapes_of(case)
        sources = [k for op in ("leaf", "constant") for k, node in enumerate(case.nodes) if node.op == op]
        lines = [f"def forward({', '.join(f'n{k}' for k in sources)}):"]
        for k, node in enumerate(case.nodes):
            if args := [f"n{arg}" for arg in node.args]:
                fields: dict[str, Any] = {
                    key: list(x) if key in ("indices", "targets") else x for key, x in plan.fields[k].items()
                }
                leading = ":, " * (fields.get("axis", 0) % max(len(shapes[node.args[0]]), 1))
                lines.append(
                    f"n{k} = "
                    + self.book.ops[node.op].format(*args, all=", ".join(args), leading=leading, **fields)
                )
        return "\n    ".join([*lines, f"return [{', '.join(f'n{k}' for k in plan.outputs)}]"])

    def _sweep(self, case: TapeCase, name: Naming) -> str:
        lines = [
            f"{plural} = "
            + _listed(
                [_stored(name, node.fields["value"], node.layout) for node in case.nodes if node.op == op]
            )
            for op, plural in (("leaf", "leaves"), ("constant", "constants"))
        ]
        seeds = _listed([name(seed) for seed in Plan.of(case, self.hello()).seeds])
        return "\n".join(
            [*lines, f"seeds = {seeds}", "outputs, grads = gradients(forward, leaves, constants, seeds)"]
        )

    def _steps(self, case: OptimizerCase, name: Naming) -> str:
        hello, spec = self.hello(), case.spec
        if not (self.book.optimizer and isinstance(spec, RuleSpec) and spec.rule in hello.rules):
            raise Unsupported(f"{hello.name} does not have this optimizer")
        lacking = [option for option in spec.options if option not in hello.rules[spec.rule]]
        lacking += [f"the dialect {spec.dialect}"] * (spec.dialect != hello.dialect)
        lacking += [feature for feature in sorted(features_of(case)) if feature not in hello.features]
        if lacking:
            raise Unsupported(f"{hello.name} does not support {lacking[0]}")

        def tensors(side: int, slots: Sequence[Slot]) -> str:
            return _listed(
                [
                    "None"
                    if slot is None
                    else _stored(name, slot, case.layouts[k][side] if case.layouts else None)
                    for k, slot in enumerate(slots)
                ]
            )

        lines = [f"params = {tensors(0, case.params)}", self.book.optimizer(case).strip(), "", "history = []"]
        lines += ["scales = []"] * bool(case.scaler)
        for call in case.calls:
            argument = (
                tensors(1, call.argument)
                if call.name == "grads"
                else ""
                if call.argument is True
                else repr(call.argument)
            )
            lines.append(f"{call.name.replace('grads', 'step')}({argument}); history.append(read())")
            lines[-1] += "; scales.append(scale())" * bool(case.scaler)
        return "\n".join(lines)


def _listed(items: Sequence[str]) -> str:
    return f"[{', '.join(items)}]"


def _literal(array: Array) -> str:
    """The shortest digits that give each cell back."""
    cells = [str(cell).replace("inf", "np.inf").replace("nan", "np.nan") for cell in array.ravel()]
    if len(cells) > 2 and len(set(cells)) == 1:
        return f"np.full({array.shape}, {cells[0]}, np.{array.dtype})"
    flat = f"np.array({_listed(cells) if array.ndim else cells[0]}, np.{array.dtype})"
    return flat if array.ndim < 2 else f"{flat}.reshape{array.shape}"


def _stored(name: Naming, array: Array, layout: Layout | None) -> str:
    """With its axes in the layout's order, and its gaps. No adapter's tensors can step backwards."""
    if layout is None or array.ndim == 0:
        return name(array)
    forwards = replace(layout, steps=tuple(map(abs, layout.steps)))
    memory = array.transpose(layout.order)
    for axis, step in enumerate(forwards.steps[axis] for axis in layout.order):
        memory = memory.repeat(step, axis)
    text = f"{name(np.ascontiguousarray(memory))}.transpose({np.argsort(layout.order).tolist()})"
    return text + _listed([f"::{step}" for step in forwards.steps]) * (max(forwards.steps) > 1)
