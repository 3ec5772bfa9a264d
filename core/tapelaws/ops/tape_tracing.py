"""Writes a tape's backward pass as more nodes. Forward mode and second order follow from that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tapelaws.model.cases import Direction, Node, Sweep, TapeCase, dtype_of
from tapelaws.model.tensors import HALF_DTYPES, Array, Dtype, Profile
from tapelaws.ops.interpreter import Vjp
from tapelaws.ops.registry import OPS, op_of
from tapelaws.ops.tracing import Tracer, Variable
from tapelaws.ops.widening import through_float32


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

    def of_node(self, node: Node, operands: Sequence[Variable]) -> tuple[Variable, Vjp[Variable]]:
        """A 16-bit op is written out with its casts, so it has the roundings of the sweep."""
        return through_float32(
            self, node.op, operands, partial(self.recorded, op_of(node), fields=node.fields)
        )

    def added(self, node: Node, shape: tuple[int, ...]) -> Variable:
        self._dtypes.append(dtype_of(node, self._dtypes))
        return super().added(node, shape)

    def case(self, dtype: Dtype, profile: Profile) -> TapeCase:
        return TapeCase(tuple(self.nodes), (), dtype, profile)


class StepByStep(TapeTracer):
    """For bounds: as in a framework whose derivatives are ops in 16 bits, each of which rounds."""

    def constant(self, value: Array, beside: Variable) -> Variable:
        """One that the dtype does not hold is cast to it, so that its ball lies around the true number."""
        dtype = self.dtype_of(beside)
        with np.errstate(over="ignore"):
            if dtype not in HALF_DTYPES or (value.astype(dtype) == value).all():
                return super().constant(value, beside)
            return self.value(
                OPS["cast"], [self.source("constant", value.astype(np.float32))], {"dtype": dtype}
            )

    def of_node(self, node: Node, operands: Sequence[Variable]) -> tuple[Variable, Vjp[Variable]]:
        return self.recorded(op_of(node), operands, node.fields)


class Gradient:
    """A tape that computes the gradients of another from `output`, with the roundings of its sweep."""

    def __init__(
        self,
        case: TapeCase,
        output: int,
        cotangent: Array | None,
        by_cotangent: bool = False,
        tracer_type: type[TapeTracer] = TapeTracer,
    ) -> None:
        """A sweep of the new tape reaches the case's leaves; or with `by_cotangent`, only the cotangent."""
        tracer, self.values, vjps = tracer_type(), list[Variable](), dict[int, Vjp[Variable]]()
        is_constant: list[bool] = []
        for k, node in enumerate(case.nodes[: output + 1]):
            if node.args:
                value, vjps[k] = tracer.of_node(node, [self.values[arg] for arg in node.args])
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


def differentiated(
    case: TapeCase, name: str, direction: Direction, tracer_type: type[TapeTracer] = TapeTracer
) -> tuple[Gradient, dict[int, int]]:
    """The tape to sweep from the tangents, and for each node of the answer, the node whose gradient it is.

    A VJP is linear in its cotangent, so its own VJP by that cotangent is the JVP.
    """
    gradient = Gradient(case, direction.output, direction.seed, name == "jvp", tracer_type)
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
