"""The op table. The case format, the strategies and the failure reports all follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from math import prod
from typing import Any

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
    ROWS = auto()
    ROWS_AND_AFFINE = auto()
    REARRANGED = auto()
    ALONG_AXIS = auto()
    JOINED = auto()


class FieldType(Enum):
    TENSOR = auto()
    INTEGER = auto()
    INTEGERS = auto()
    NUMBER = auto()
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
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Of the optional fields that have one."""

    @property
    def takes_more(self) -> bool:
        """Whether `arity` is only the least number of operands."""
        return self.operands is Operands.JOINED

    def broadcasts(self, operands: Sequence[Shape]) -> bool:
        """Whether one of these operands is stretched to fit the other."""
        if self.operands in (Operands.PRODUCT, Operands.PRODUCT_TRANSPOSED):
            return operands[0][:-2] != operands[1][:-2]
        return self.operands is Operands.BROADCAST and operands[0] != operands[1]


def _source_shape(value: Array, shape: Shape | None = None) -> Shape:
    return shapes.holding(value.shape if shape is None else shape, value.size)


def _source(name: str) -> Op:
    required, optional = {"value": FieldType.TENSOR}, {"shape": FieldType.INTEGERS}
    return Op(name, 0, Operands.NONE, _source_shape, required=required, optional=optional)


def _linear_shape(x: Shape, weight: Shape, bias: Shape) -> Shape:
    return shapes.broadcast(shapes.product(x, weight, transposed=True), bias)


_INTEGER, _INTEGERS = FieldType.INTEGER, FieldType.INTEGERS
_reduction = partial(
    Op, optional={"axes": _INTEGERS, "keepdims": FieldType.FLAG}, defaults={"keepdims": False}
)
_BOUNDS = {"axis": _INTEGER, "start": _INTEGER, "stop": _INTEGER}

OPS: Mapping[str, Op] = {
    op.name: op
    for op in (
        _source("leaf"),
        _source("constant"),
        Op("add", 2, Operands.BROADCAST, shapes.broadcast, infix="+"),
        Op("sub", 2, Operands.BROADCAST, shapes.broadcast, infix="-"),
        Op("mul", 2, Operands.BROADCAST, shapes.broadcast, infix="*"),
        Op("div", 2, Operands.BROADCAST, shapes.broadcast, infix="/"),
        *(
            Op(name, 1, Operands.ANY, shapes.allowed)
            for name in ("neg", "relu", "sqrt", "exp", "log", "tanh", "gelu")
        ),
        Op("pow", 1, Operands.ANY, lambda x, exponent: x, required={"exponent": _INTEGER}),
        _reduction("sum", 1, Operands.AXES, shapes.reduction),
        _reduction("mean", 1, Operands.AXES, shapes.reduction),
        _reduction("max", 1, Operands.AXES, shapes.maximum),
        Op("matmul", 2, Operands.PRODUCT, shapes.product, infix="@"),
        Op("matmul_nt", 2, Operands.PRODUCT_TRANSPOSED, partial(shapes.product, transposed=True)),
        Op(
            "reshape",
            1,
            Operands.REARRANGED,
            lambda x, shape: shapes.holding(shape, prod(x)),
            required={"shape": _INTEGERS},
        ),
        Op("transpose", 1, Operands.REARRANGED, shapes.permuted, required={"axes": _INTEGERS}),
        Op(
            "slice",
            1,
            Operands.ALONG_AXIS,
            shapes.sliced,
            required=_BOUNDS,
            optional={"step": _INTEGER},
            defaults={"step": 1},
        ),
        Op("concat", 1, Operands.JOINED, shapes.joined, required={"axis": _INTEGER}),
        Op(
            "index_select",
            1,
            Operands.ALONG_AXIS,
            shapes.selected,
            required={"axis": _INTEGER, "indices": _INTEGERS},
        ),
        Op("softmax", 1, Operands.ROWS, shapes.rows),
        Op(
            "layer_norm",
            3,
            Operands.ROWS_AND_AFFINE,
            shapes.normalized,
            optional={"eps": FieldType.NUMBER},
            defaults={"eps": shapes.DEFAULT_EPS},
        ),
        Op("mse_loss", 2, Operands.BROADCAST, shapes.loss),
        Op("cross_entropy", 1, Operands.LOGITS, shapes.classification, required={"targets": _INTEGERS}),
    )
}

LINEAR = Op("linear", 3, Operands.PRODUCT_TRANSPOSED, _linear_shape)
"""Not in the table, because it records two nodes: `matmul_nt`, then `add`."""
