"""The op table. The case format, the strategies and the failure reports all follow from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial

from tapelaws.model import shapes
from tapelaws.model.tensors import Array, Shape


class Operands(Enum):
    """How an op's operands must fit together, which is all that a strategy needs to know."""

    NONE = auto()
    ANY = auto()
    BROADCAST = auto()
    PRODUCT = auto()
    PRODUCT_TRANSPOSED = auto()
    AXES = auto()
    LOGITS = auto()


class FieldType(Enum):
    TENSOR = auto()
    INTEGERS = auto()
    FLAG = auto()


@dataclass(frozen=True)
class Op:
    name: str
    arity: int
    operands: Operands
    shape: Callable[..., Shape]
    """Takes the operands' shapes, then the fields by name."""
    infix: str | None = None
    required: Mapping[str, FieldType] = field(default_factory=dict)
    optional: Mapping[str, FieldType] = field(default_factory=dict)


def _source_shape(value: Array, shape: Shape | None = None) -> Shape:
    return shapes.holding(value.shape if shape is None else shape, value.size)


def _source(name: str) -> Op:
    required, optional = {"value": FieldType.TENSOR}, {"shape": FieldType.INTEGERS}
    return Op(name, 0, Operands.NONE, _source_shape, required=required, optional=optional)


def _linear_shape(x: Shape, weight: Shape, bias: Shape) -> Shape:
    return shapes.broadcast(shapes.product(x, weight, transposed=True), bias)


_AXES = {"axes": FieldType.INTEGERS, "keepdims": FieldType.FLAG}

OPS: Mapping[str, Op] = {
    op.name: op
    for op in (
        _source("leaf"),
        _source("constant"),
        Op("add", 2, Operands.BROADCAST, shapes.broadcast, infix="+"),
        Op("sub", 2, Operands.BROADCAST, shapes.broadcast, infix="-"),
        Op("mul", 2, Operands.BROADCAST, shapes.broadcast, infix="*"),
        Op("relu", 1, Operands.ANY, shapes.allowed),
        Op("sum", 1, Operands.AXES, shapes.reduction, optional=_AXES),
        Op("matmul", 2, Operands.PRODUCT, shapes.product, infix="@"),
        Op("matmul_nt", 2, Operands.PRODUCT_TRANSPOSED, partial(shapes.product, transposed=True)),
        Op("mse_loss", 2, Operands.BROADCAST, shapes.loss),
        Op(
            "cross_entropy",
            1,
            Operands.LOGITS,
            shapes.classification,
            required={"targets": FieldType.INTEGERS},
        ),
    )
}

LINEAR = Op("linear", 3, Operands.PRODUCT_TRANSPOSED, _linear_shape)
"""Not in the table, because it records two nodes: `matmul_nt`, then `add`."""
