"""Reads what a backend in Python has returned. Whatever is wrong with it shows here, and not in a judge."""

from typing import Any

import numpy as np

from tapelaws.model.backend import Case, Result
from tapelaws.model.cases import Backward, TapeCase, TapeResult
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult
from tapelaws.model.refusals import BackendFault
from tapelaws.model.shard_cases import ShardCase, ShardResult
from tapelaws.model.tensors import Array, Slot, numpy_dtype


def _is_foreign_bfloat16(dtype: object) -> bool:
    """NumPy cannot read PyTorch's or MLX's."""
    return not isinstance(dtype, np.dtype) and str(dtype).endswith("bfloat16")


def as_array(tensor: Any) -> Array:
    if type(tensor) is not np.ndarray and _is_foreign_bfloat16(getattr(tensor, "dtype", None)):
        return np.array(tensor.tolist(), numpy_dtype("bfloat16")).reshape(tuple(tensor.shape))
    if (array := np.asarray(tensor)).dtype == object:
        raise BackendFault(f"NumPy cannot read numbers from the {type(tensor).__name__} that it returned")
    return array.copy()


def plain_result(result: Any, case: Case) -> Result:
    """With arrays and numbers of our own, in place of a framework's."""
    match case, result:
        case TapeCase(), TapeResult():
            outputs = {step.output for step in case.steps if isinstance(step, Backward)}
            leaves = {k for k, node in enumerate(case.nodes) if node.op == "leaf"}
            values, grads = _slots(result.values, outputs), _slots(result.grads, leaves)
            tangent = None if result.tangent is None else as_array(result.tangent)
            products = None if result.hvp is None else _slots(result.hvp, leaves)
            return TapeResult(values, grads, result.refusals, tangent, products)
        case OptimizerCase(), OptimizerResult():
            params = [[as_array(param) for param in params] for params in result.params]
            scales = None if result.scales is None else [float(scale) for scale in result.scales]
            return OptimizerResult(params, scales, result.refusals, result.inspections)
        case ShardCase(), ShardResult():
            inputs, targets = (
                [as_array(rows).tolist() for rows in side] for side in (result.inputs, result.targets)
            )
            return ShardResult(inputs, targets, int(result.epochs))
    if isinstance(case, TapeCase | OptimizerCase | ShardCase) or not isinstance(result, Result):
        raise BackendFault(f"its answer is a {type(result).__name__}, and no result of this case")
    return result


def _slots(tensors: Any, owed: set[int]) -> list[Slot]:
    """A tensor that is not owed is kept only if it is an array already."""
    kept = {k: x for k, x in enumerate(tensors) if k in owed or isinstance(x, np.ndarray | np.generic)}
    return [None if kept.get(k) is None else as_array(kept[k]) for k in range(len(tensors))]
