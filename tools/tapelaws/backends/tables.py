"""Makes a backend from a table of op functions and one gradient function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapelaws.backends.plans import Plan
from tapelaws.model.backend import Backend, Hello
from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.model.error_models import arithmetic_named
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
    arithmetic: str = "ieee",
    jvp: Callable[..., Any] | None = None,
    hvp: Callable[..., Sequence[Any]] | None = None,
    versions: Mapping[str, str] | None = None,
) -> Backend:
    """`ops["leaf"]` makes a tensor from a NumPy array. Each other op takes its operands, then its fields by
    name, as `tapelaws laws --ops` lists them. An axis may be negative, and a tensor may be 0-d or empty.

    `gradients(forward, leaves, cotangents)` calls `forward(*leaves)`, which gives an output for each
    cotangent. It returns those outputs and the leaves' gradients, as anything that NumPy reads; None is no
    gradient.

    `features` has `seed` if a backward pass takes a cotangent, and `repeat_backward` if a graph allows
    several passes. Without the first, cotangents are all ones; without the second, there is one output.

    `limits` says what must not be sent, like `{"max_rank": 4, "empty": False}`. `arithmetic` is the error
    model to judge under: `ieee`, `tensor-core`, `tf32` or `wgsl`. `dtypes` may list `bfloat16` and `float16`.

    `jvp(forward, leaves, tangents)` gives the tangent of the one tensor that its `forward` returns, and
    `hvp(forward, leaves, cotangent, tangents)` a tensor for each leaf. To give one is to list its feature.

    `versions` goes into the reports, like `{"mine": "1.2"}`.
    """
    others = [feature for feature in _listed(features) if feature not in ("jvp", "hvp")]
    derivatives = [feature for feature, function in (("jvp", jvp), ("hvp", hvp)) if function]
    hello = Hello(
        name,
        _listed(dtypes),
        tuple(ops),
        (*others, *derivatives),
        versions=versions or {},
        limits=limits or {},
        arithmetic=arithmetic_named(arithmetic).name,
    )
    return _Table(hello, ops, gradients, jvp, hvp)


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@dataclass(frozen=True)
class _Table:
    greeting: Hello
    ops: Mapping[str, Callable[..., Any]]
    gradients: Gradients
    jvp: Any
    hvp: Any

    def hello(self) -> Hello:
        return self.greeting

    def run(self, case: Any) -> Any:
        if not isinstance(case, TapeCase):
            raise Unsupported(f"{self.greeting.name} runs only tapes")
        plan = Plan.of(case, self.greeting)
        tangent = products = None
        if case.jvp:
            moving = {k: t for k, t in enumerate(case.jvp.tangents) if t is not None}
            forward, leaves = self._function(case, plan, list(moving), case.jvp.output)
            zeros = np.zeros(plan.shapes[case.jvp.output], case.dtypes[case.jvp.output])
            tangent = self.jvp(forward, leaves, list(moving.values())) if moving else zeros
        if case.hvp:
            forward, leaves = self._function(case, plan, plan.leaves, case.hvp.output)
            cotangent, tangents = plan.cotangent(case, case.hvp), plan.dense_tangents(case, case.hvp)
            if (products := self.hvp(forward, leaves, cotangent, tangents) if leaves else []) is None:
                raise BackendFault("its hvp gave None, and not a tensor for each leaf")
        return plan.with_derivatives(self._swept(case, plan), tangent, products)

    def _function(
        self, case: TapeCase, plan: Plan, inputs: list[int], outputs: int | list[int]
    ) -> tuple[Callable[..., Any], list[Any]]:
        """The function from those leaves to those nodes, and its arguments."""

        def source(k: int) -> Any:
            return self.ops[case.nodes[k].op](plan.fields[k]["value"])

        def forward(*leaves: Any) -> Any:
            tensors = dict(zip(inputs, leaves, strict=True))
            for k, node in enumerate(case.nodes):
                if node.args:
                    tensors[k] = self.ops[node.op](*(tensors[arg] for arg in node.args), **plan.fields[k])
                elif k not in tensors:
                    tensors[k] = source(k)
            return tensors[outputs] if isinstance(outputs, int) else [tensors[k] for k in outputs]

        return forward, [source(k) for k in inputs]

    def _swept(self, case: TapeCase, plan: Plan) -> TapeResult:
        if not plan.outputs:  # Nothing is owed, and `gradients` may count on an output.
            return plan.result([], [None] * len(plan.leaves))
        answer = self.gradients(*self._function(case, plan, plan.leaves, plan.outputs), plan.cotangents)
        try:
            outputs, grads = answer
            len(outputs), len(grads)
        except (TypeError, ValueError):
            raise BackendFault(
                "gradients must return two lists: the outputs, and the leaves' gradients"
            ) from None
        return plan.result(outputs, grads)
