"""A tape case as frameworks want it: a function from its leaves to its outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapelaws.backends.results import as_array
from tapelaws.drivers.tapes import check_directions, shapes_of
from tapelaws.formats.kinds import features_of
from tapelaws.model.backend import Hello
from tapelaws.model.cases import Backward, Direction, Node, TapeCase, TapeResult
from tapelaws.model.refusals import BackendFault, Unsupported, our_own_code
from tapelaws.model.tensors import Array, Shape, Slot
from tapelaws.ops.registry import op_of


@dataclass(frozen=True)
class Plan:
    leaves: list[int]
    outputs: list[int]
    cotangents: list[Array]
    shapes: list[Shape]
    fields: list[dict[str, Any]]
    """Each node's, with every default filled in and the axes of a reduction always listed."""

    @staticmethod
    @our_own_code()
    def of(case: TapeCase, hello: Hello) -> "Plan":
        if lacking := next(_lacking(case, hello), None):
            raise Unsupported(f"{hello.name} does not support {lacking}")
        check_directions(case)
        passes, shapes = [step for step in case.steps if isinstance(step, Backward)], shapes_of(case)
        return Plan(
            [k for k, node in enumerate(case.nodes) if node.op == "leaf"],
            [step.output for step in passes],
            [
                np.ones(shapes[step.output], case.dtypes[step.output]) if step.seed is None else step.seed
                for step in passes
            ],
            shapes,
            [_filled_in(node, shapes, hello) for node in case.nodes],
        )

    def result(self, outputs: Sequence[Any], grads: Sequence[Any]) -> TapeResult:
        if (len(outputs), len(grads)) != (len(self.outputs), len(self.leaves)):
            raise BackendFault(
                f"it gave {len(outputs)} outputs and {len(grads)} gradients, "
                f"not {len(self.outputs)} and {len(self.leaves)}"
            )
        return TapeResult(self._by_node(self.outputs, outputs), self._by_node(self.leaves, grads))

    def with_derivatives(
        self, result: TapeResult, tangent: Any = None, products: Sequence[Any] | None = None
    ) -> TapeResult:
        if products is not None and len(products) != len(self.leaves):
            raise BackendFault(f"its hvp gave {len(products)} tensors for {len(self.leaves)} leaves")
        hvp = None if products is None else self._by_node(self.leaves, products)
        return replace(result, tangent=None if tangent is None else as_array(tangent), hvp=hvp)

    def dense_tangents(self, case: TapeCase, direction: Direction) -> list[Array]:
        """For each leaf."""
        given = [direction.tangents[k] for k in self.leaves]
        return [
            np.zeros(self.shapes[k], case.dtype) if t is None else t
            for k, t in zip(self.leaves, given, strict=True)
        ]

    def cotangent(self, case: TapeCase, direction: Direction) -> Array:
        k = direction.output
        return np.ones(self.shapes[k], case.dtypes[k]) if direction.seed is None else direction.seed

    def _by_node(self, nodes: list[int], tensors: Sequence[Any]) -> list[Slot]:
        slots: list[Slot] = [None] * len(self.shapes)
        for k, tensor in zip(nodes, tensors, strict=True):
            slots[k] = None if tensor is None else as_array(tensor)
        return slots


def _lacking(case: TapeCase, hello: Hello) -> Iterator[str]:
    yield from (node.op for node in case.nodes if node.op not in hello.ops)
    yield from (dtype for dtype in (case.dtype, *case.dtypes) if dtype not in hello.dtypes)
    if not all(isinstance(step, Backward) for step in case.steps):
        yield "any step but a backward pass"
    if any(not node.args and "shape" in node.fields for node in case.nodes):
        yield "a source with a shape of its own"
    yield from (features_of(case) & {"dense_grads", "loss_options", "jvp", "hvp"}).difference(hello.features)


def _filled_in(node: Node, shapes: list[Shape], hello: Hello) -> dict[str, Any]:
    op = op_of(node)
    unknown = {name for name, feature in op.features.items() if feature not in hello.features}
    fields = {name: x for name, x in {**op.defaults, **node.stored_fields()}.items() if name not in unknown}
    operands = [shapes[k] for k in node.args]
    if op.samples.group == "sums" and "axes" in fields and not (fields["axes"] and operands[0]):
        fields["axes"] = tuple(range(len(operands[0])))  # A case may name axis 0 of a 0-d tensor.
    return fields | dict(op.explicit_fields(*operands, **fields) if op.explicit_fields else {})
