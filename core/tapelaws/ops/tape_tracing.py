"""Writes a tape's backward pass as more nodes. Forward mode and second order follow from that."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tapelaws.model.cases import Direction, Node, Sweep, TapeCase, dtype_of
from tapelaws.model.tensors import Array, Dtype, Profile
from tapelaws.ops.interpreter import Vjp
from tapelaws.ops.registry import op_of
from tapelaws.ops.tracing import Tracer, Variable


class TapeTracer(Tracer):
    """Unlike a body, a tape has sources and dtypes. Here each source has the dtype of its value."""

    def __init__(self) -> None:
        super().__init__([])
        self._dtypes: list[Dtype] = []

    def source(self, op: str, value: Array) -> Variable:
        return self.added(Node(op, fields={"value": value}), value.shape)

    def constant(self, value: Array, beside: Variable) -> Variable:
        with np.errstate(over="ignore"):
            return self.source("constant", value.astype(self.dtype_of(beside)))

    def dtype_of(self, held: Variable) -> str:
        return self._dtypes[held.id]

    def added(self, node: Node, shape: tuple[int, ...]) -> Variable:
        self._dtypes.append(dtype_of(node, self._dtypes))
        return super().added(node, shape)

    def case(self, dtype: Dtype, profile: Profile) -> TapeCase:
        return TapeCase(tuple(self.nodes), (), dtype, profile)


class Gradient:
    """A tape that computes the gradients of another from `output`, with the roundings of its sweep."""

    def __init__(
        self, case: TapeCase, output: int, cotangent: Array | None, by_cotangent: bool = False
    ) -> None:
        """A sweep of the new tape reaches the case's leaves; or with `by_cotangent`, only the cotangent."""
        tracer, self.values, vjps = TapeTracer(), list[Variable](), dict[int, Vjp[Variable]]()
        is_constant: list[bool] = []
        for k, node in enumerate(case.nodes[: output + 1]):
            if node.args:
                value, vjps[k] = tracer.recorded(
                    op_of(node), [self.values[arg] for arg in node.args], node.fields
                )
            else:
                elements = node.fields["value"].reshape(op_of(node).shape(**node.fields))
                value = tracer.source("constant" if by_cotangent else node.op, elements)
            self.values.append(value)
            is_constant.append(node.op != "leaf" and all(is_constant[arg] for arg in node.args))
        g = np.ones(value.shape, case.dtypes[output]) if cotangent is None else cotangent
        self.cotangent = tracer.source("leaf" if by_cotangent else "constant", g)
        slots = {} if is_constant[output] else {output: self.cotangent}
        for k in reversed(vjps):
            for position, part in vjps[k](slots[k]) if k in slots else ():
                if not is_constant[target := case.nodes[k].args[position]]:
                    slots[target] = tracer.accumulate(slots.get(target), part)
        self.of_nodes = {k: slot.id for k, slot in slots.items()}
        """For each node that the pass reaches, the node of its gradient."""
        self.case = tracer.case(case.dtype, case.profile)

    def along(self, tangents: Sequence[Array | None]) -> list[tuple[int, Array]]:
        """Each tangent whose leaf has a gradient, with the node of that gradient."""
        return [(self.of_nodes[k], t) for k, t in enumerate(tangents) if t is not None and k in self.of_nodes]


def differentiated(case: TapeCase, name: str, direction: Direction) -> tuple[Gradient, dict[int, int]]:
    """The tape to sweep from the tangents, and for each node of the answer, the node whose gradient it is.

    A VJP is linear in its cotangent, so its own VJP by that cotangent is the JVP.
    """
    gradient = Gradient(case, direction.output, direction.seed, by_cotangent=name == "jvp")
    if name == "jvp":
        return gradient, {direction.output: gradient.cotangent.id}
    return gradient, {k: value.id for k, value in enumerate(gradient.values) if case.nodes[k].op == "leaf"}


def swept_along(gradient: Gradient, tangents: Sequence[Array | None]) -> TapeCase:
    """Where leaves share the node of their gradient, their tangents are added, oldest first."""
    slots: list[Array | None] = [None] * len(gradient.case.nodes)
    with np.errstate(all="ignore"):
        for k, tangent in gradient.along(tangents):
            slots[k] = tangent if (held := slots[k]) is None else np.asarray(held + tangent)
    return replace(gradient.case, steps=(Sweep(tuple(slots), len(slots)),))
