"""The memory that a case would need, worked out from its shapes before anything is allocated."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from tapelaws.model import limits, shapes
from tapelaws.model.backend import Case
from tapelaws.model.cases import Attempt, Layout, Node, TapeCase
from tapelaws.model.ops import LINEAR, OPS, Operands
from tapelaws.model.optimizer_cases import OptimizerCase, RoutedSpec, Spec
from tapelaws.model.refusals import Refusal
from tapelaws.model.search_cases import SearchCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.model.tensors import Shape

COPIES = 8
"""Of each tensor in a result: itself, and its hex digits as a string, in a line and in that line's bytes."""
OBJECT_BYTES = 500
"""What a tensor or a record costs beside its cells."""
NUMBER_BYTES = 64
"""What a number in a list costs, with its digits."""
INSPECTED = 5
"""The tensors of a parameter in an inspection: its value, its gradient and up to three buffers."""


def require_room(case: Case) -> None:
    require_case_memory(footprint(case))


def require_case_memory(size: int) -> None:
    limits.require_within(limits.MAX_CASE_MEMORY, "this case", size)
    limits.require_memory("this case", size)


def footprint(case: Case) -> int:
    """In bytes, with the text of the result."""
    if isinstance(case, TapeCase):
        return _of_tape(case)
    if isinstance(case, OptimizerCase):
        return _of_optimizer(case)
    if isinstance(case, ShardCase):
        # What a path holds is known only once it is opened, and is judged then.
        return of_reading(case, 0 if isinstance(case.source, str) else sum(map(len, case.source.values())))
    if isinstance(case, SearchCase):
        stats = sum(COPIES * len(key) + NUMBER_BYTES for key in case.stats)
        return len(case.scores) * (OBJECT_BYTES + stats)
    with_gradients = 2 * case.settings.tape_bytes()
    return case.settings.weight_bytes() + with_gradients + case.steps * NUMBER_BYTES


def of_reading(case: ShardCase, tokens: int) -> int:
    """Of the batches that the case reads from shards with this many tokens in all."""
    window, rows = case.seq_length + 1, case.batches * case.batch_size
    if not case.wrap:
        rows = min(rows, tokens // window)
    a_row = NUMBER_BYTES * (window + 1)
    return 2 * rows * a_row  # As inputs, and again as targets.


def _of_tape(case: TapeCase) -> int:
    has_gradients = bool(case.steps or case.dense_grads)
    kept_bytes = working_cells = 0
    for node, operands, result in _recorded(case):
        kept_bytes += _tensor_bytes(prod(result), case.dtype) * (1 + has_gradients)
        working_cells = max(working_cells, _working_cells(node, operands, result, has_gradients))
    return kept_bytes + _tensor_bytes(working_cells, case.dtype)


def _recorded(case: TapeCase) -> Iterator[tuple[Node, list[Shape], Shape]]:
    """Each node that a backend would record, with its operands' shapes and its own."""
    tried = [step.action for step in case.steps if isinstance(step, Attempt)]
    known: list[Shape] = []
    for position, node in enumerate([*case.nodes, *(one for one in tried if isinstance(one, Node))]):
        try:
            operands = [known[k] for k in node.args]
            result = OPS.get(node.op, LINEAR).shape(*operands, **node.fields)
        except (Refusal, IndexError):
            if position < len(case.nodes):
                return  # The backend stops here too, and it is the one to say why.
            continue
        if node.op == LINEAR.name:
            known.append(shapes.product(*operands[:2], transposed=True))
            yield Node("matmul_nt"), operands[:2], known[-1]
            node, operands = Node("add"), [known[-1], operands[2]]
        known.append(result)
        yield node, operands, result


def _working_cells(node: Node, operands: Sequence[Shape], result: Shape, has_gradients: bool) -> int:
    """Of the largest array that an op makes on the way, where that can outgrow its operands and result."""
    match OPS[node.op].operands:
        case Operands.NONE:
            # The memory behind a strided source is never written out, so it has no copies.
            return prod(result) * _spread(node.layout) // COPIES
        case Operands.BROADCAST:
            return prod(shapes.broadcast(*operands))
        case Operands.PRODUCT | Operands.PRODUCT_TRANSPOSED if has_gradients:
            # An operand's gradient has every leading axis of the result until it is summed.
            return prod(result[:-2]) * max(prod(shape[-2:]) for shape in operands)
        case Operands.ROWS | Operands.ROWS_AND_AFFINE:
            return prod(result[:-1])  # Even an empty row has its sum.
    return 0


def _of_optimizer(case: OptimizerCase) -> int:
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


def _tensor_bytes(cells: int, dtype: str) -> int:
    return OBJECT_BYTES + COPIES * cells * np.dtype(dtype).itemsize
