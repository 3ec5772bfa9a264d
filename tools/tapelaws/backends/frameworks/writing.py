"""Writes the parts of a case's script, in the words of an adapter. Node k is the variable `nk`."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tapelaws.backends.frameworks.adapter import Adapter
from tapelaws.backends.plans import Plan
from tapelaws.backends.support import undeclared
from tapelaws.model.cases import Direction, Layout, TapeCase
from tapelaws.model.optimizer_cases import Call, OptimizerCase
from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import Array, Slot

Naming: TypeAlias = Callable[[Array], str]
"""Gives an expression for an array."""
MOST_LISTED = 10_000
"""Python takes seconds to compile a literal list of a million indices."""


def forward(case: TapeCase, plan: Plan, adapter: Adapter) -> str:
    """The function from the leaves and then the constants to the outputs."""
    constants = [k for k, node in enumerate(case.nodes) if node.op == "constant"]
    lines = [f"def forward({', '.join(_variables([*plan.leaves, *constants]))}):"]
    helpers: dict[str, str] = {}
    for k, node in enumerate(case.nodes):
        if not node.args:
            continue
        args, template = _variables(node.args), adapter.ops[node.op]
        fields = {name: _field(name, value) for name, value in plan.fields[k].items()}
        if "def " in template:
            helpers[node.op] = template.strip()
            expression = f"{node.op}({', '.join([*args, *map('='.join, fields.items())])})"
        else:
            axis = plan.fields[k].get("axis", 0) % (len(plan.shapes[node.args[0]]) or 1)
            expression = template.format(*args, all=", ".join(args), leading=":, " * axis, **fields)
        lines.append(f"n{k} = {expression}")
    outputs = [*plan.outputs, *(direction.output for direction in case.directions.values())]
    lines.append(f"return {_listed(_variables(outputs))}")
    return "\n\n".join([*helpers.values(), "\n    ".join(lines)])


def _field(name: str, value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, tuple) and len(value) > MOST_LISTED:
        return f"[*map(int, {' '.join(map(str, value))!r}.split())]"
    return repr(list(value) if name in ("indices", "targets") else value)


def sweep(case: TapeCase, plan: Plan, name: Naming) -> str:
    def sources(op: str) -> str:
        return _listed(
            _stored(name, node.fields["value"], node.layout) for node in case.nodes if node.op == op
        )

    lines, count = [f"leaves = {sources('leaf')}", f"constants = {sources('constant')}"], len(plan.outputs)
    if count or not case.directions:
        function = f"lambda *sources: forward(*sources)[:{count}]" if case.directions else "forward"
        lines.append(f"cotangents = {_listed(map(name, plan.cotangents))}")
        lines.append(f"outputs, grads = gradients({function}, leaves, constants, cotangents)")
    if case.jvp:
        lines += _forward_mode(case, case.jvp, plan, name)
    if case.hvp:
        tangents = _listed(map(name, plan.dense_tangents(case, case.hvp)))
        arrays = f"{name(plan.cotangent(case, case.hvp))}, {tangents}"
        lines.append("function = lambda *leaves: forward(*leaves, *map(tensor, constants))[-1]")
        lines.append(f"products = hvp(function, leaves, {arrays})" if plan.leaves else "products = []")
    return "\n".join(lines)


def _forward_mode(case: TapeCase, direction: Direction, plan: Plan, name: Naming) -> list[str]:
    """A leaf without a tangent is no argument, since a framework may have other rules for that than for
    zeros."""
    moving = {k: tangent for k, tangent in enumerate(direction.tangents) if tangent is not None}
    if not moving:
        return [
            f"tangent = np.zeros({plan.shapes[direction.output]}, {_dtype(case.dtypes[direction.output])})"
        ]
    leaves = {k: f"leaves[{place}]" for place, k in enumerate(plan.leaves)}
    sources = ", ".join(f"n{k}" if k in moving else f"tensor({leaf})" for k, leaf in leaves.items())
    output = f"forward({sources}, *map(tensor, constants))[{len(plan.outputs)}]"
    arguments = f"{_listed(leaves[k] for k in moving)}, {_listed(map(name, moving.values()))}"
    return [
        f"function = lambda {', '.join(_variables(moving))}: {output}",
        f"tangent = jvp(function, {arguments})",
    ]


def steps(case: OptimizerCase, adapter: Adapter, name: Naming) -> str:
    if lacking := next(undeclared(adapter.hello, case), None):
        raise Unsupported(f"{adapter.hello.name} does not support {lacking}")
    assert adapter.optimizer
    param_layouts = {k: pair[0] for k, pair in enumerate(case.layouts or ())}
    grad_layouts = {k: pair[1] for k, pair in enumerate(case.layouts or ())}

    def tensors(slots: Sequence[Slot], layouts: dict[int, Layout]) -> str:
        return _listed(_stored(name, slot, layouts.get(k)) for k, slot in enumerate(slots))

    def statement(call: Call) -> str:
        if call.name == "grads":
            return f"step({tensors(call.argument, grad_layouts)})"
        return f"{call.name}()" if call.argument is True else f"{call.name}({call.argument!r})"

    lines = [f"params = {tensors(case.params, param_layouts)}", adapter.optimizer(case).strip()]
    lines += ["", "history = []"]
    noting = "history.append(read())"
    if case.scaler:
        lines.append("scales = []")
        noting += "; scales.append(scale())"
    return "\n".join([*lines, *(f"{statement(call)}; {noting}" for call in case.calls)])


def literal(array: Array) -> str:
    """Digits that give each element back."""
    elements = [str(element).replace("inf", "np.inf").replace("nan", "np.nan") for element in array.ravel()]
    if len(elements) > 2 and len(set(elements)) == 1:
        return f"np.full({array.shape}, {elements[0]}, {_dtype(array.dtype.name)})"
    flat = f"np.array({_listed(elements) if array.ndim else elements[0]}, {_dtype(array.dtype.name)})"
    return flat if array.ndim < 2 else f"{flat}.reshape{array.shape}"


def _dtype(name: str) -> str:
    return repr(name) if name == "bfloat16" else f"np.{name}"


def _stored(name: Naming, array: Slot, layout: Layout | None) -> str:
    """With its axes in the layout's order, and its gaps. No adapter's tensors can step backwards."""
    if array is None:
        return "None"
    if layout is None or array.ndim == 0:
        return name(array)
    spacing = [abs(step) for step in layout.steps]
    memory = array.transpose(layout.order)
    for place, axis in enumerate(layout.order):
        memory = memory.repeat(spacing[axis], place)
    text = f"{name(np.ascontiguousarray(memory))}.transpose({np.argsort(layout.order).tolist()})"
    return text + _listed(f"::{step}" for step in spacing) if max(spacing) > 1 else text


def _variables(nodes: Iterable[int]) -> list[str]:
    return [f"n{k}" for k in nodes]


def _listed(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"
