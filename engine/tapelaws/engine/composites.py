"""Runs the ops that have no kernel. Each is traced once for its shapes, and the native tape does the rest."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tapelaws.engine import comparisons, pickling
from tapelaws.engine._native import Composite, HostLayer, Parameter, Tape, Tensor
from tapelaws.engine.host_layers import host_layer
from tapelaws.model.cases import Definition, Program
from tapelaws.ops.conveniences import Conveniences
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, SHORTHANDS, for_each_op, op_of
from tapelaws.ops.tracing import traced

KERNELS = {
    op: getattr(Tensor, op.name)
    for op in (OPS | SHORTHANDS).values()
    if op.is_built_in and hasattr(Tensor, op.name)
}


def _has_kernel(op: Op, fields: Fields) -> bool:
    """No kernel takes a field that needs a feature."""
    return op in KERNELS and op.features.keys().isdisjoint(fields)


def apply_op(tensor: Tensor, op: Op, operands: Sequence[Any], fields: Fields) -> Tensor:
    """`tensor` is among the operands."""
    if _has_kernel(op, fields) and operands[0] is tensor:
        result: Tensor = KERNELS[op](*operands, **fields)
        return result
    return expanded(tensor, op, operands, fields)


def expanded(tensor: Tensor, op: Op, operands: Sequence[Any], fields: Fields) -> Tensor:
    def compiled(shapes: list[Any], device: Any) -> Composite | HostLayer:
        return _for_shapes(op, shapes, fields, device, tensor.dtype)

    return tensor._composite(operands, compiled)


def _for_shapes(
    op: Op, shapes: list[Any], fields: Fields, device: Any, dtype: np.dtype[Any], swept: bool = True
) -> Composite | HostLayer:
    result = op.shape(*shapes, **fields)  # Also for its errors, which the body may not raise.
    layer = host_layer(op, shapes, result, fields) if device.name == "cpu" else None
    return layer or _compiled(traced(op, shapes, fields), device, dtype, swept)


@lru_cache(maxsize=512)
def _compiled(definition: Definition, device: Any, dtype: np.dtype[Any], swept: bool = True) -> Composite:
    """Only a composite that a sweep can reach gets its derivative, since that may use the op itself."""
    body, derivative = definition.body, definition.derivative
    [output] = _planned(body, device, dtype, swept and not derivative)
    if not (swept and derivative):
        return Composite(body.inputs, output, [], None)
    return Composite(body.inputs, output, _planned(derivative, device, dtype, False), derivative.targets)


def _planned(program: Program, device: Any, dtype: np.dtype[Any], swept: bool) -> list[Tensor]:
    plan = Tape(device, False, is_plan=True)
    tensors = [plan.leaf(np.zeros((), dtype)) for _ in range(program.inputs)]
    for node in program.nodes:
        operands = [tensors[k] for k in node.args]
        if not operands:
            with np.errstate(over="ignore"):
                tensors.append(plan.constant(node.fields["value"].astype(dtype)))
        elif _has_kernel(op := op_of(node), node.fields):
            tensors.append(apply_op(operands[0], op, operands, node.fields))
        else:
            inner = _for_shapes(op, [program.shapes[k] for k in node.args], node.fields, device, dtype, swept)
            tensors.append(operands[0]._composite(operands, lambda *_: inner))  # noqa: B023
    return [tensors[k] for k in program.outputs]


def _add_method(op: Op) -> None:
    def method(*arguments: Any, **fields: Any) -> Any:
        return (KERNELS[op] if _has_kernel(op, fields) else op)(*arguments, **fields)

    if op.features or not hasattr(Tensor, op.name):
        method.__name__, method.__doc__ = op.name, op.statement
        setattr(Tensor, op.name, method)


Tensor._apply_op = apply_op  # type: ignore[attr-defined]
for _name, _member in vars(Conveniences).items():
    if callable(_member) or isinstance(_member, property) or _name == "__iter__":
        setattr(Tensor, _name, _member)
for _name, _member in comparisons.TENSOR_METHODS.items():
    setattr(Tensor, _name, _member)
for _name, _member in (comparisons.PARAMETER_METHODS | pickling.PARAMETER_METHODS).items():
    setattr(Parameter, _name, _member)
for_each_op(_add_method)
