"""Turns a body or a derivative into nodes, for given shapes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from tapelaws.model.cases import Attempt, Definition, Node, Program, TapeCase
from tapelaws.model.refusals import InvalidArgument, Refusal, where_raised
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields
from tapelaws.ops.interpreter import Interpreter
from tapelaws.ops.record import Op
from tapelaws.ops.registry import SHORTHANDS, op_of
from tapelaws.ops.tensor import Tensor

HIGHEST_ORDER = 2


class Variable(NamedTuple):
    id: int
    shape: Shape


class Tracer(Interpreter[Variable]):
    def __init__(self, inputs: Sequence[Shape], order: int = HIGHEST_ORDER) -> None:
        self.order = order
        self.inputs = [Variable(k, shape) for k, shape in enumerate(inputs)]
        self.nodes, self.shapes = list[Node](), list(inputs)

    def program(self, outputs: Sequence[Variable], targets: Sequence[int] = ()) -> Program:
        ids = tuple(output.id for output in outputs)
        return Program(len(self.inputs), tuple(self.nodes), ids, tuple(targets), tuple(self.shapes))

    def value(self, op: Op, operands: Sequence[Variable], fields: Fields) -> Variable:
        """A composite stays one node."""
        if op.name in SHORTHANDS:
            return super().value(op, operands, fields)
        return self.primitive(op, operands, fields)

    def primitive(self, op: Op, operands: Sequence[Variable], fields: Fields) -> Variable:
        if op.name == "cast":
            self.dtype_of(operands[0])
        shapes = [x.shape for x in operands]
        node = with_definition(Node(op.name, tuple(x.id for x in operands), fields), op, shapes, self.order)
        return self.added(node, op.shape(*shapes, **fields))

    def dtype_of(self, held: Variable) -> str:
        raise InvalidArgument(
            "one trace serves every dtype, so an op's function can neither read nor cast it"
        )

    def constant(self, value: Array, beside: Variable) -> Variable:
        return self.added(Node("constant", fields={"value": value}), value.shape)

    def summed_to(self, contribution: Variable, shape: Shape) -> Variable:
        if contribution.shape == shape:
            return contribution
        padded = (1,) * (len(contribution.shape) - len(shape)) + shape
        stretched = [axis for axis, extent in enumerate(padded) if extent == 1]
        return self.call(lambda x: x.sum(stretched).reshape(shape), [contribution], {})

    def added(self, node: Node, shape: Shape) -> Variable:
        self.nodes.append(node)
        self.shapes.append(shape)
        return Variable(len(self.shapes) - 1, shape)


def traced(op: Op, operands: Sequence[Shape], fields: Fields, order: int = HIGHEST_ORDER) -> Definition:
    """A primitive's body is one node of itself. It raises whatever is wrong with these shapes and fields.

    Derivatives are traced only up to `order`, since one may use its own op.
    """
    plain = op.checked(fields) if op.fields else {}
    return _traced(op, tuple(operands), tuple(plain.items()), order, repr(plain))


@lru_cache(maxsize=512)
def _traced(
    op: Op, operands: tuple[Shape, ...], fields: tuple[tuple[str, Any], ...], order: int, _: str
) -> Definition:
    """The last argument tells -0.0 from +0.0."""
    try:
        tracer = Tracer(operands, order)
        y = tracer.call(op.body or op, tracer.inputs, op.defaults | dict(fields))
        if not (op.vjp and order):
            return Definition(tracer.program([y]))
        backward = Tracer([y.shape, y.shape, *operands], order - 1)
        sent = list(backward.sent(op, backward.inputs, dict(fields)))
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        raise InvalidArgument(
            f"the op {op.name} raised {type(error).__name__}: {error}{where_raised(error)}"
        ) from error
    return Definition(tracer.program([y]), backward.program([x for _, x in sent], [k for k, _ in sent]))


forget_traces = _traced.cache_clear


def with_definition(node: Node, op: Op, operands: Sequence[Shape], order: int = HIGHEST_ORDER) -> Node:
    """A user's op carries its definition, so that a case with it can be run anywhere."""
    return node if op.is_built_in else replace(node, definition=traced(op, operands, node.fields, order))


def called(program: Program, inputs: Sequence[Tensor]) -> list[Tensor]:
    values = list(inputs)
    for node in program.nodes:
        if node.args:
            values.append(inputs[0]._apply_op(op_of(node), [values[k] for k in node.args], node.fields))
        else:
            values.append(inputs[0].new_tensor(node.fields["value"]))
    return [values[k] for k in program.outputs]


def written_out(node: Node, operands: Sequence[Shape], size: int) -> list[Node]:
    """What a tape of `size` nodes records for `node`: itself, or else the body of a shorthand."""
    if node.op not in SHORTHANDS:
        return [node]
    body = traced(SHORTHANDS[node.op], operands, node.fields).body
    ids = [*node.args, *range(size, size + len(body.nodes))]
    return [replace(inner, args=tuple(ids[k] for k in inner.args)) for inner in body.nodes]


def recorded_shapes(case: TapeCase) -> Iterator[tuple[Node, list[Shape], Shape]]:
    """Each node that a backend would record, with its operands' shapes and its own."""
    tried = [step.action for step in case.steps if isinstance(step, Attempt)]
    known: list[Shape] = []
    for position, given in enumerate([*case.nodes, *(one for one in tried if isinstance(one, Node))]):
        try:
            for node in written_out(given, [known[k] for k in given.args], len(known)):
                operands = [known[k] for k in node.args]
                known.append(op_of(node).shape(*operands, **node.fields))
                yield node, operands, known[-1]
        except (Refusal, IndexError):
            if position < len(case.nodes):
                return  # The backend stops here too, and it is the one to say why.
