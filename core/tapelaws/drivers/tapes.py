"""Plays a tape case on a tape."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from tapelaws.model.cases import Attempt, Backward, Node, Step, Sweep, TapeCase, TapeResult
from tapelaws.model.refusals import (
    DanglingOperand,
    DtypeMismatch,
    InvalidArgument,
    OutOfMemory,
    Refusal,
    ShapeMismatch,
    UnknownNode,
    error_name,
    located,
)
from tapelaws.model.tensors import Array, Shape, Slot
from tapelaws.ops.registry import op_of


class Recorder(Protocol):
    def record(self, node: Node) -> None: ...
    def backward(self, step: Backward) -> None: ...
    def sweep(self, step: Sweep) -> None: ...
    def zero_grad(self) -> None: ...
    def values(self) -> list[Array]: ...
    def grads(self, dense: bool) -> list[Slot]: ...


def check_wiring(case: TapeCase) -> None:
    """Every id must be on the tape; only then, every operand must be older than its node."""
    size = len(case.nodes)
    wires = [(k, arg) for k, node in enumerate(case.nodes) for arg in node.args]
    for k, arg in wires:
        if not 0 <= arg < size:
            raise UnknownNode(f"node {k} names node {arg}, but the tape has {size} nodes")
    for step in case.steps:
        if isinstance(step, Attempt):
            break  # An attempt may add nodes, so the tape itself judges the outputs after it.
        if isinstance(step, Backward) and not 0 <= step.output < size:
            raise UnknownNode(f"backward names node {step.output}, but the tape has {size} nodes")
    for k, arg in wires:
        if arg >= k:
            raise DanglingOperand(f"node {k} names node {arg}, which is not older than itself")


def shapes_of(case: TapeCase) -> list[Shape]:
    """The shape of each node, or the error of the first that is invalid."""
    check_wiring(case)
    shapes: list[Shape] = []

    def measure(node: Node) -> None:
        if len(dtypes := sorted({case.dtypes[k] for k in node.args})) > 1:
            raise DtypeMismatch(f"one operand is {dtypes[0]} and another is {dtypes[1]}")
        shapes.append(op_of(node).shape(*(shapes[k] for k in node.args), **node.fields))

    _at_each_node(case, measure)
    return shapes


def check_directions(case: TapeCase) -> None:
    for name, direction in case.directions.items():
        shapes, size = shapes_of(case), len(case.nodes)
        if not 0 <= direction.output < size or len(direction.tangents) != size:
            raise UnknownNode(
                f"{name} needs one of the tape's {size} nodes as its output, and a tangent or null for each"
            )
        for k, tangent in enumerate(direction.tangents):
            if tangent is not None and case.nodes[k].op != "leaf":
                raise InvalidArgument(f"{name} has a tangent for node {k}, which is no leaf")
        for k, x in (*enumerate(direction.tangents), (direction.output, direction.seed)):
            if x is not None and x.dtype != case.dtypes[k]:
                raise DtypeMismatch(f"{name} has a {x.dtype} tensor for node {k}, which is {case.dtypes[k]}")
            if x is not None and x.shape != shapes[k]:
                raise ShapeMismatch(
                    f"{name} has shape {list(x.shape)} for node {k} of shape {list(shapes[k])}"
                )


def _at_each_node(case: TapeCase, act: Callable[[Node], None]) -> None:
    """An error names its node."""
    for k, node in enumerate(case.nodes):
        try:
            act(node)
        except Refusal as error:
            raise type(error)(f"node {k} ({node.op}): {error}") from None


def play(case: TapeCase, tape: Recorder) -> TapeResult:
    check_wiring(case)
    refusals = []
    _at_each_node(case, lambda node: _perform(node, tape))
    for k, step in enumerate(case.steps):
        if isinstance(step, Attempt):
            refusals.append(error_name(partial(_perform, step.action, tape)))
        else:
            with located(f"backward entry {k}"):
                _perform(step, tape)
    return TapeResult(tape.values(), tape.grads(case.dense_grads), refusals)


def _perform(action: Node | Step, tape: Recorder) -> None:
    try:
        match action:
            case Node():
                tape.record(action)
            case Backward():
                tape.backward(action)
            case Sweep():
                tape.sweep(action)
            case _:
                tape.zero_grad()
    except MemoryError as error:
        raise OutOfMemory(str(error) or "out of memory") from None
