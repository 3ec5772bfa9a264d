"""Makes a backend from a table of op functions and one gradient function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapelaws.model.backend import Backend, Hello
from tapelaws.model.cases import Backward, Node, TapeCase, TapeResult
from tapelaws.model.ops import OPS, Operands
from tapelaws.model.refusals import BackendFault, Unsupported
from tapelaws.model.shapes import DEFAULT_EPS
from tapelaws.model.tensors import Array, Shape, Slot
from tapelaws.playback.tapes import shapes_of

Gradients = Callable[[Callable[..., list[Any]], list[Any], list[Array]], tuple[Sequence[Any], Sequence[Any]]]


def from_ops(
    name: str,
    ops: Mapping[str, Callable[..., Any]],
    gradients: Gradients,
    *,
    dtypes: Sequence[str] = ("float32",),
    features: Sequence[str] = ("seed", "repeat_backward"),
) -> Backend:
    """`ops["leaf"]` makes a tensor from a NumPy array. Each other op takes its operands, then its fields by
    name.

    `gradients(forward, leaves, seeds)` calls `forward(*leaves)`, which gives an output for each seed. It
    returns those outputs and the leaves' gradients, as anything that NumPy reads; None is no gradient.
    """
    return _Table(Hello(name, tuple(dtypes), tuple(ops), tuple(features)), ops, gradients)


@dataclass(frozen=True)
class Plan:
    """A tape case as a function of its leaves."""

    leaves: list[int]
    outputs: list[int]
    seeds: list[Array]
    fields: list[dict[str, Any]]
    """Each node's, with every default filled in and the axes of a reduction always listed."""

    @staticmethod
    def of(case: TapeCase, hello: Hello) -> "Plan":
        passes = [step for step in case.steps if isinstance(step, Backward)]
        lacking = [node.op for node in case.nodes if node.op not in hello.ops]
        lacking += [case.dtype] * (case.dtype not in hello.dtypes)
        lacking += ["any step but a backward pass"] * (len(passes) < len(case.steps))
        if lacking:
            raise Unsupported(f"{hello.name} does not support {lacking[0]}")
        shapes = shapes_of(case)
        return Plan(
            [k for k, node in enumerate(case.nodes) if node.op == "leaf"],
            [step.output for step in passes],
            [np.ones(shapes[step.output], case.dtype) if step.seed is None else step.seed for step in passes],
            [_filled_in(node, shapes) for node in case.nodes],
        )

    def result(self, outputs: Sequence[Any], grads: Sequence[Any]) -> TapeResult:
        if (len(outputs), len(grads)) != (len(self.outputs), len(self.leaves)):
            raise BackendFault(
                f"it gave {len(outputs)} outputs and {len(grads)} gradients, "
                f"not {len(self.outputs)} and {len(self.leaves)}"
            )

        def by_node(nodes: list[int], tensors: Sequence[Any]) -> list[Slot]:
            given = dict(zip(nodes, tensors, strict=True))
            return [
                None if given.get(k) is None else np.asarray(given[k]).copy() for k in range(len(self.fields))
            ]

        return TapeResult(by_node(self.outputs, outputs), by_node(self.leaves, grads))


def _filled_in(node: Node, shapes: list[Shape]) -> dict[str, Any]:
    fields = dict(node.stored_fields())
    if OPS[node.op].operands is Operands.AXES:
        every = tuple(range(len(shapes[node.args[0]])))
        return {"axes": every and (fields.get("axes") or every), "keepdims": fields.get("keepdims", False)}
    defaults: dict[str, dict[str, Any]] = {"slice": {"step": 1}, "layer_norm": {"eps": DEFAULT_EPS}}
    return defaults.get(node.op, {}) | fields


@dataclass(frozen=True)
class _Table:
    greeting: Hello
    ops: Mapping[str, Callable[..., Any]]
    gradients: Gradients

    def hello(self) -> Hello:
        return self.greeting

    def run(self, case: Any) -> Any:
        if not isinstance(case, TapeCase):
            raise Unsupported(f"{self.greeting.name} runs only tapes")
        plan = Plan.of(case, self.greeting)

        def source(k: int) -> Any:
            return self.ops[case.nodes[k].op](plan.fields[k]["value"])

        def forward(*leaves: Any) -> list[Any]:
            tensors = dict(zip(plan.leaves, leaves, strict=True))
            for k, node in enumerate(case.nodes):
                if node.args:
                    tensors[k] = self.ops[node.op](*(tensors[arg] for arg in node.args), **plan.fields[k])
                elif k not in tensors:
                    tensors[k] = source(k)
            return [tensors[k] for k in plan.outputs]

        return plan.result(*self.gradients(forward, [source(k) for k in plan.leaves], plan.seeds))
