"""The bytes that a case and the text of its result would need, worked out before anything is allocated."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tapelaws.model import limits, shapes
from tapelaws.model.cases import Layout, Node, TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase, RoutedSpec, Spec
from tapelaws.model.search_cases import SearchCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.model.tensors import Shape, widened_dtype
from tapelaws.model.training_cases import TrainingCase
from tapelaws.ops.registry import op_of
from tapelaws.ops.tracing import recorded_shapes, traced

COPIES = 8
"""Of each tensor in a result: itself, and its hex digits as a string, in a line and in that line's bytes."""
OBJECT_BYTES = 500
"""What a tensor or a record costs beside its elements."""
NUMBER_BYTES = 64
"""What a number in a list costs, with its digits."""
INSPECTED = 5
"""The tensors of a parameter in an inspection: its value, its gradient and up to three buffers."""


def require_case_memory(size: int) -> None:
    limits.require_within(limits.MAX_CASE_MEMORY, "this case", size)
    limits.require_memory("this case", size)


def given_tokens(case: ShardCase) -> int:
    """What a path holds is known only once it is opened, and is judged then."""
    return 0 if isinstance(case.source, str) else sum(map(len, case.source.values()))


def of_search(case: SearchCase) -> int:
    return len(case.scores) * (OBJECT_BYTES + sum(COPIES * len(key) + NUMBER_BYTES for key in case.stats))


def of_training(case: TrainingCase) -> int:
    with_gradients = 2 * case.settings.tape_bytes()
    return case.settings.weight_bytes() + with_gradients + case.steps * NUMBER_BYTES


def of_reading(case: ShardCase, tokens: int | None = None) -> int:
    """Of the batches that the case reads from shards with this many tokens in all."""
    window, rows = case.seq_length + 1, case.batches * case.batch_size
    if not case.wrap:
        rows = min(rows, (tokens or given_tokens(case)) // window)
    a_row = NUMBER_BYTES * (window + 1)
    return 2 * rows * a_row  # As inputs, and again as targets.


def of_tape(case: TapeCase) -> int:
    has_gradients = bool(case.steps or case.dense_grads or case.directions)
    kept_bytes = working_elements = 0
    dtype = max(map(widened_dtype, case.dtypes), default=case.dtype)
    for node, operands, result in recorded_shapes(case):
        kept_bytes += _tensor_bytes(prod(result), dtype) * (1 + has_gradients)
        working_elements = max(working_elements, _working_elements(node, operands, result, has_gradients))
        if kept_bytes > limits.MAX_CASE_MEMORY:
            break  # Even to trace a body of this size may take too much.
        kept_bytes += _tensor_bytes(_inner_elements(node, operands), dtype) // COPIES * (1 + has_gradients)
    return kept_bytes + _tensor_bytes(working_elements, dtype)


def _inner_elements(node: Node, operands: Sequence[Shape], order: int = 1) -> int:
    """Of the nodes inside a composite that has no kernel."""
    if (op := op_of(node)).has_kernel:
        return 0
    definition = traced(op, operands, node.fields, order)
    return sum(
        prod(shape)
        + _inner_elements(inner, [program.shapes[k] for k in inner.args], order * (not definition.derivative))
        for program in filter(None, (definition.body, definition.derivative))
        for inner, shape in zip(program.nodes, program.shapes[program.inputs :], strict=True)
    )


def _working_elements(node: Node, operands: Sequence[Shape], result: Shape, has_gradients: bool) -> int:
    """Of the largest array that an op makes on the way, where that can outgrow its operands and result."""
    samples = op_of(node).samples
    if not operands:  # The memory behind a strided source is never written out, so it has no copies.
        return prod(result) * _spread(node.layout) // COPIES
    if samples.own_axes == 0:
        return prod(shapes.broadcast(*operands))
    if (own := samples.own_axes) and has_gradients:
        # An operand's gradient has every leading axis of the result until it is summed.
        return prod(result[:-own]) * max(prod(shape[-own:]) for shape in operands)
    return prod(result[:-1]) if samples.group == "rows" else 0  # Even an empty row has its sum.


def of_run(case: OptimizerCase) -> int:
    params = sum(_tensor_bytes(param.size, case.dtype) for param in case.params)
    a_step = INSPECTED * params + OBJECT_BYTES * _records_in(case.spec) if case.inspect else params
    strided = sum(
        param.nbytes * sum(map(_spread, pair))
        for param, pair in zip(case.params, case.layouts or (), strict=False)
    )
    return params + len(case.calls) * a_step + strided


def _records_in(spec: Spec) -> int:
    if isinstance(spec, RoutedSpec):
        return 1 + sum(map(_records_in, spec.children))
    return 1 + len(spec.groups or ())


def _spread(layout: Layout | None) -> int:
    return abs(prod(layout.steps)) if layout else 0


def _tensor_bytes(elements: int, dtype: str) -> int:
    return OBJECT_BYTES + COPIES * elements * np.dtype(dtype).itemsize
