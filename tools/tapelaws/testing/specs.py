"""A spec, on given arguments, as a tape."""

import reprlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tapelaws.laws.chain import constants
from tapelaws.model.cases import TapeCase
from tapelaws.model.limits import machine_memory
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import ALL_DTYPES, HALF_DTYPES, Array, Dtype, Shape
from tapelaws.ops import Op, Tensor
from tapelaws.ops.record import NoTensor
from tapelaws.ops.registry import OPS, op_of
from tapelaws.ops.tracing import traced
from tapelaws.testing.arguments import as_array, flattened, is_generated, is_tensor, is_torch, mapped
from tapelaws.testing.recorder import Recorder

BYTES_FOR_AN_ELEMENT = 100
"""Of a tape, while it is bounded."""
_Results: TypeAlias = tuple[list[tuple[Tensor, str]], bool]
"""Each output with its dtype, and whether the spec closes over parameters."""


class Output(NamedTuple):
    node: int
    shape: Shape
    dtype: str
    """It need not be floating point."""


@dataclass(frozen=True)
class Reading:
    case: TapeCase
    leaves: Sequence[int]
    outputs: Sequence[Output]
    shapes: Sequence[Shape]
    is_in_pytorch: bool
    closes_over_parameters: bool

    @cached_property
    def has_users_data(self) -> bool:
        """Whether a tensor that we did not generate is more than a mask or an elementwise factor."""
        frozen, data = constants(self.case), set[int]()
        for k, node in enumerate(self.case.nodes):
            if node.op == "constant" and _is_data(node.fields["value"]):
                data.add(k)
            if data.isdisjoint(node.args):
                continue
            if k in frozen:
                data.add(k)
            elif node.op not in ("mul", "div", "rope"):
                return True
        return False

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


def _is_data(constant: Array) -> bool:
    """Neither one number, nor a mask."""
    value = constant.astype(np.float64)
    return value.size > 1 and not ((value == 0) | (value == 1) | (value < -1e3)).all()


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


def _read(run: Callable[..., _Results], spec: Callable[..., Any], arguments: Sequence[Any]) -> Reading:
    given = [x for _, x in flattened(arguments) if is_tensor(x)]
    generated = [as_array(x) for x in given if is_generated(x)]
    recorder = Recorder(generated or list(map(as_array, given)))
    leaves = list(map(recorder.leaf, generated))
    results, closes_over_parameters = run(spec, arguments, leaves, recorder)
    outputs = [Output(y._held.id, y.shape, dtype) for y, dtype in results]
    case, ids = recorder.case("float32", "strict"), [x._held.id for x in leaves]
    return Reading(case, ids, outputs, recorder.shapes, run is _in_pytorch, closes_over_parameters)


def _in_our_ops(
    spec: Callable[..., Any], arguments: Sequence[Any], leaves: Sequence[Tensor], recorder: Recorder
) -> _Results:
    remaining = iter(leaves)

    def ours(x: Any) -> Any:
        if is_generated(x):
            return next(remaining)
        if not is_tensor(x):
            return x
        array = as_array(x)
        return recorder.tensor(array, array.dtype.name) if array.dtype.name in ALL_DTYPES else array

    return [(y, y.dtype) for y in _returned(spec(*mapped(ours, tuple(arguments))), Tensor)], False


def _returned(tree: Any, kind: type) -> list[Any]:
    results = [y for _, y in flattened(tree) if y is not None]
    if isinstance(tree, dict) or not results or not all(isinstance(y, kind) for y in results):
        raise InvalidArgument(f"a spec returns a tensor or a tuple of them, not {reprlib.repr(tree)}")
    return results


def _in_pytorch(
    spec: Callable[..., Any], arguments: Sequence[Any], leaves: Sequence[Tensor], recorder: Recorder
) -> _Results:
    import torch

    from tapelaws.pytorch.importer import imported
    from tapelaws.testing.in_torch import copy_of, tensor_of

    with torch.enable_grad():
        copies = mapped(lambda x: copy_of(tensor_of(x)) if is_tensor(x) else x, tuple(arguments))
    inputs = [x for _, x in flattened(copies) if is_generated(x)]
    pairs, closes_over_parameters = imported(
        lambda: _returned(spec(*copies), torch.Tensor),
        list(zip(inputs, leaves, strict=True)),
        recorder.tensor,
    )
    return [
        (ours, str(theirs.dtype).removeprefix("torch.")) for theirs, ours in pairs
    ], closes_over_parameters
