"""A spec, on given arguments, as a tape."""

import reprlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np
from ml_dtypes import finfo

from tapelaws.laws.chain import constants
from tapelaws.model.balls import Precision
from tapelaws.model.cases import TapeCase
from tapelaws.model.limits import machine_memory
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import ALL_DTYPES, HALF_DTYPES, Array, Dtype, Shape
from tapelaws.ops import Op, Tensor
from tapelaws.ops.fields import Fields
from tapelaws.ops.record import NoTensor
from tapelaws.ops.registry import OPS, op_of
from tapelaws.ops.tape_tracing import TapeTracer
from tapelaws.ops.tracing import Variable, traced
from tapelaws.testing.arguments import as_array, flattened, is_generated, is_tensor, is_torch, mapped

BYTES_FOR_AN_ELEMENT = 100
"""Of a tape, while it is bounded."""


def mask_value(dtype: Dtype) -> float:
    """A constant this low stands for -inf, as `finfo.min` and -1e30 do."""
    return -min(float(finfo(dtype).max), Precision.rounding(dtype, rescaled=True).ceiling)


class Output(NamedTuple):
    node: int
    shape: Shape
    dtype: str
    """It need not be floating point."""
    has_gradient: bool


@dataclass(frozen=True)
class Reading:
    case: TapeCase
    leaves: Sequence[int]
    outputs: Sequence[Output]
    shapes: Sequence[Shape]
    has_users_data: bool
    """Whether it computes with a tensor that we did not generate, other than a mask."""
    closes_over_parameters: bool

    @cached_property
    def half_dtype(self) -> Dtype | None:
        return next((dtype for dtype in HALF_DTYPES if dtype in self.case.dtypes), None)

    @property
    def bytes_to_bound(self) -> int:
        return BYTES_FOR_AN_ELEMENT * self.elements

    @property
    def fits_in_memory(self) -> bool:
        return self.bytes_to_bound <= machine_memory() // 2

    @cached_property
    def elements(self) -> int:
        """Of all its tensors, those inside composites too."""
        return sum(map(prod, self.shapes)) + sum(
            prod(shape)
            for node in self.case.nodes
            if node.args and op_of(node).body
            for shape in traced(op_of(node), [self.shapes[k] for k in node.args], node.fields, 0).body.shapes
        )


class _Recorder(TapeTracer):
    """A kernel need be no more exact than its inputs, so float64 in a spec counts only if one is float64."""

    def __init__(self, inputs: Sequence[Array]) -> None:
        super().__init__()
        self._has_float64 = any(x.dtype == np.float64 for x in inputs)
        self.has_users_data = self.closes_over_parameters = False

    def leaf(self, value: Array) -> Tensor:
        return Tensor(self, self.source("leaf", value))

    def tensor(self, value: Array, dtype: Dtype) -> Tensor:
        return Tensor(self, self._constant(value, self._counted_as(dtype)))

    def constant(self, value: Array, beside: Variable) -> Variable:
        return self._constant(value, self.dtype_of(beside))

    def _constant(self, value: Array, dtype: Any) -> Variable:
        """One that the dtype does not hold is cast, so that its rounding is a step like any other."""
        exact = value.astype(np.float64)
        exact = np.where(exact <= mask_value(dtype), -np.inf, exact)
        self.has_users_data |= exact.size > 1 and not np.isin(exact, (0, 1, -np.inf)).all()
        if ((rounded := exact.astype(dtype)) == exact).all():
            return self.source("constant", rounded)
        return self._cast(self.source("constant", exact), dtype)

    def _counted_as(self, dtype: Any) -> Dtype:
        return cast(Dtype, "float32" if dtype == "float64" and not self._has_float64 else dtype)

    def _cast(self, x: Variable, dtype: Dtype) -> Variable:
        return x if self.dtype_of(x) == dtype else super().primitive(OPS["cast"], [x], {"dtype": dtype})

    def primitive(self, op: Op, operands: Sequence[Variable], fields: Fields) -> Variable:
        if op.name == "cast":
            op.shape((), **fields)  # For its errors.
            return self._cast(operands[0], self._counted_as(fields["dtype"]))
        dtype: Any = reduce(_promoted, map(self.dtype_of, operands))
        return super().primitive(op, [self._cast(x, dtype) for x in operands], fields)


def _promoted(first: Any, second: Any) -> Any:
    return first if first == second else "float64" if "float64" in (first, second) else "float32"


def read(spec: Callable[..., Any], arguments: Sequence[Any]) -> Reading:
    """A spec is taken for PyTorch's, until it calls one of our ops."""
    with np.errstate(over="ignore", invalid="ignore"):
        if "torch" in sys.modules and not isinstance(spec, Op):
            try:
                return _read(_in_pytorch, spec, arguments)
            except (NoTensor, AttributeError) as error:
                is_our_method = is_torch(getattr(error, "obj", None)) and getattr(error, "name", "") in OPS
                if not (isinstance(error, NoTensor) or is_our_method):
                    raise
        return _read(_in_our_ops, spec, arguments)


def _read(run: Callable[..., list[Any]], spec: Callable[..., Any], arguments: Sequence[Any]) -> Reading:
    given = [x for _, x in flattened(arguments) if is_tensor(x)]
    generated = [as_array(x) for x in given if is_generated(x)]
    recorder = _Recorder(generated or list(map(as_array, given)))
    leaves = list(map(recorder.leaf, generated))
    results = run(spec, arguments, leaves, recorder)
    case = recorder.case("float32", "strict")
    frozen, outputs = constants(case), []
    for y, dtype, may_have_gradient in results:
        has_gradient = may_have_gradient and y._held.id not in frozen
        outputs.append(Output(y._held.id, y.shape, dtype, has_gradient))
    ids, facts = [x._held.id for x in leaves], (recorder.has_users_data, recorder.closes_over_parameters)
    return Reading(case, ids, outputs, recorder.shapes, *facts)


def _in_our_ops(
    spec: Callable[..., Any], arguments: Sequence[Any], leaves: Sequence[Tensor], recorder: _Recorder
) -> list[tuple[Tensor, str, bool]]:
    remaining = iter(leaves)

    def ours(x: Any) -> Any:
        if is_generated(x):
            return next(remaining)
        if not is_tensor(x):
            return x
        array = as_array(x)
        return recorder.tensor(array, array.dtype.name) if array.dtype.name in ALL_DTYPES else array

    return [(y, y.dtype, True) for y in _returned(spec(*mapped(ours, tuple(arguments))), Tensor)]


def _returned(tree: Any, kind: type) -> list[Any]:
    results = [y for _, y in flattened(tree) if y is not None]
    if isinstance(tree, dict) or not results or not all(isinstance(y, kind) for y in results):
        raise InvalidArgument(f"a spec returns a tensor or a tuple of them, not {reprlib.repr(tree)}")
    return results


def _in_pytorch(
    spec: Callable[..., Any], arguments: Sequence[Any], leaves: Sequence[Tensor], recorder: _Recorder
) -> list[tuple[Tensor, str, bool]]:
    import torch

    from tapelaws.pytorch.importer import imported
    from tapelaws.testing.in_torch import copy_of, tensor_of

    with torch.enable_grad():
        copies = mapped(lambda x: copy_of(tensor_of(x)) if is_tensor(x) else x, tuple(arguments))
    inputs = [x for _, x in flattened(copies) if is_generated(x)]
    pairs, recorder.closes_over_parameters = imported(
        lambda: _returned(spec(*copies), torch.Tensor),
        list(zip(inputs, leaves, strict=True)),
        recorder.tensor,
    )
    return [(ours, str(theirs.dtype).removeprefix("torch."), theirs.requires_grad) for theirs, ours in pairs]
