"""Makes a backend from a table of op functions and one gradient function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tapelaws.backends.plans import Plan
from tapelaws.model.backend import Backend, Hello
from tapelaws.model.cases import TapeCase
from tapelaws.model.refusals import BackendFault, Unsupported
from tapelaws.model.tensors import Array

Gradients = Callable[[Callable[..., list[Any]], list[Any], list[Array]], tuple[Sequence[Any], Sequence[Any]]]


def from_ops(
    name: str,
    ops: Mapping[str, Callable[..., Any]],
    gradients: Gradients,
    *,
    dtypes: Sequence[str] = ("float32",),
    features: Sequence[str] = ("seed", "repeat_backward"),
    limits: Mapping[str, Any] | None = None,
) -> Backend:
    """`ops["leaf"]` makes a tensor from a NumPy array. Each other op takes its operands, then its fields by
    name.

    `gradients(forward, leaves, seeds)` calls `forward(*leaves)`, which gives an output for each seed. It
    returns those outputs and the leaves' gradients, as anything that NumPy reads; None is no gradient.

    `limits` says what must not be sent, like `{"max_rank": 4, "empty": False}`.
    """
    hello = Hello(name, _listed(dtypes), tuple(ops), _listed(features), limits=limits or {})
    return _Table(hello, ops, gradients)


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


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
        if not plan.outputs:  # Nothing is owed, and `gradients` may count on an output.
            return plan.result([], [None] * len(plan.leaves))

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

        answer = self.gradients(forward, [source(k) for k in plan.leaves], plan.cotangents)
        try:
            outputs, grads = answer
            len(outputs), len(grads)
        except (TypeError, ValueError):
            raise BackendFault(
                "gradients must return two lists: the outputs, and the leaves' gradients"
            ) from None
        return plan.result(outputs, grads)
