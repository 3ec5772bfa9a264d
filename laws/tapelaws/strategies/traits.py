"""What a generated case has in it, so that the reach of the strategies can be measured."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tapelaws.model.cases import Backward, Sweep, TapeCase, TapeResult
from tapelaws.model.tensors import Array
from tapelaws.ops.registry import OPS


def traits(case: TapeCase, result: TapeResult) -> set[str]:
    """`result` is the right one for `case`. A node counts only if a gradient reached it."""
    values = [value for value in result.values if value is not None]
    grads = [grad for grad in result.grads if grad is not None]
    reached = [k for k, grad in enumerate(result.grads) if grad is not None]
    found = [
        *_of_wiring(case, reached),
        *_of_steps(case),
        *(trait for k in reached for trait in _of_node(case, k, values)),
        *_of_numbers(np.concatenate([tensor.ravel() for tensor in (*values, *grads)])),
        *_of_outcome(
            [grad for node, grad in zip(case.nodes, result.grads, strict=True) if node.op == "leaf"]
        ),
    ]
    return {case.dtype, case.profile, *(name for name, holds in found if holds)}


def _of_wiring(case: TapeCase, reached: list[int]) -> Iterator[tuple[str, bool]]:
    uses = Counter(arg for k in reached for arg in case.nodes[k].args)
    consumers = Counter(arg for k in reached for arg in set(case.nodes[k].args))
    depth: list[int] = []
    for node in case.nodes:
        depth.append(1 + max((depth[arg] for arg in node.args), default=0))
    newest, live = max(reached, default=0), set(reached)
    yield (
        "one operand used twice",
        any(len(set(case.nodes[k].args)) < len(case.nodes[k].args) for k in reached),
    )
    yield "diamond", any(consumers[k] >= 2 and case.nodes[k].args for k in reached)
    yield "fan-out of three or more", any(uses[k] >= 3 for k in reached)
    yield "dead branch", any(k not in live and k not in uses and case.nodes[k].args for k in range(newest))
    yield "constant operand", any(k not in live for k in uses)
    yield "chain of 5,000 nodes", any(depth[k] >= 5000 for k in reached)


def _of_steps(case: TapeCase) -> Iterator[tuple[str, bool]]:
    passes = [step for step in case.steps if isinstance(step, Backward)]
    sweeps = [step for step in case.steps if isinstance(step, Sweep)]
    yield "output that is not last", any(step.output < len(case.nodes) - 1 for step in passes)
    yield "repeated backward", len(passes) > 1
    yield "random cotangent", any(step.seed is not None and (step.seed != 1).any() for step in passes)
    yield "several starting slots", any(sum(slot is not None for slot in step.slots) > 1 for step in sweeps)
    yield "count below the tape's length", any(step.count < len(case.nodes) for step in sweeps)
    yield "fewer entries than count", any(step.floor > 0 for step in sweeps)


def _of_node(case: TapeCase, k: int, values: list[Array]) -> Iterator[tuple[str, bool]]:
    node, value = case.nodes[k], values[k]
    operands = [values[arg] for arg in node.args]
    yield node.op, True
    yield "0-d tensor", value.ndim == 0
    yield "empty tensor", value.size == 0
    yield "rank 8", value.ndim == 8
    yield "strided input", node.layout is not None and not node.stored_fields()["value"].flags.c_contiguous
    if OPS[node.op].samples.own_axes == 0 and len(operands) == 2:
        joint = np.broadcast(*operands).size
        yield "left operand broadcast", operands[0].size < joint
        yield "right operand broadcast", operands[1].size < joint
    yield "tie in a maximum", node.op == "max" and np.isin(operands[0], value).sum() > value.size
    yield "repeated index", len(set(indices := node.fields.get("indices", ()))) < len(indices)
    if node.op == "sum" or (node.op in ("add", "sub") and len(set(node.args)) == 2):
        yield "cancellation", _cancels(value, operands, node.op == "sum")


def _cancels(value: Array, operands: list[Array], is_sum: bool) -> bool:
    """Whether some element is a thousand times smaller than a term that went into it."""
    scale = np.abs(operands[0])
    if is_sum:
        return value.size == 1 and bool(np.abs(value).item() < scale.max(initial=0) / 1000)
    return bool((np.abs(value) < scale / 1000).any())


def _of_numbers(elements: Array) -> Iterator[tuple[str, bool]]:
    yield "+0.0", bool(((elements == 0) & ~np.signbit(elements)).any())
    yield "-0.0", bool(((elements == 0) & np.signbit(elements)).any())
    yield (
        "subnormal",
        bool(((elements != 0) & (np.abs(elements) < np.finfo(elements.dtype).smallest_normal)).any()),
    )
    yield "inf", bool(np.isinf(elements).any())
    yield "NaN", bool(np.isnan(elements).any())


def _of_outcome(leaf_grads: list[Array | None]) -> Iterator[tuple[str, bool]]:
    filled = [grad for grad in leaf_grads if grad is not None and grad.size]
    yield "leaf gradients all NaN", bool(filled) and all(np.isnan(grad).all() for grad in filled)
    yield "finite non-zero leaf gradient", any((np.isfinite(grad) & (grad != 0)).any() for grad in filled)
