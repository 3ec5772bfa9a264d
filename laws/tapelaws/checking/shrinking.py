"""Simplifies a counterexample past where Hypothesis stops: it shrinks choices, and cannot see into a seed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tapelaws.laws.twins import leaf, renumbered, with_node, with_steps
from tapelaws.model.backend import Backend
from tapelaws.model.cases import Backward, Step, Sweep, TapeCase
from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import Array, same_bits
from tapelaws.reference.tape import ReferenceBackend

BUDGET = 20_000
MAX_NODES_ONE_BY_ONE = 100
MAX_CELLS_ONE_BY_ONE = 64


@dataclass(frozen=True)
class Counterexample:
    case: TapeCase
    error: Exception

    def size(self) -> tuple[int, int]:
        return len(self.case.nodes), _cells(self.case)


def _cells(case: TapeCase) -> int:
    return sum(node.fields["value"].size for node in case.nodes if not node.args)


def cost(case: TapeCase) -> int:
    """Roughly how long a law takes on `case`, in nodes."""
    return 10 + len(case.nodes) // 2 + _cells(case) // 50


def simplified(
    best: Counterexample, failure_of: Callable[[Backend, TapeCase], Counterexample | None], backend: Backend
) -> Counterexample:
    """Takes any simpler case that the backend fails. The reference must pass it, or it is outside the law."""
    budget, reference = BUDGET, ReferenceBackend()
    for simpler in (_smaller_tapes, _plainer_steps, _plainer_numbers, _smaller_tapes):
        candidates = simpler(best.case)
        while budget > 0 and (candidate := next(candidates, None)):
            budget -= cost(candidate)
            failure = None if failure_of(reference, candidate) else failure_of(backend, candidate)
            if failure and type(failure.error) is type(best.error):
                best, candidates = failure, simpler(candidate)
    return best


def _smaller_tapes(case: TapeCase) -> Iterator[TapeCase]:
    if len(case.nodes) > MAX_NODES_ONE_BY_ONE:
        return
    for k in reversed(range(len(case.nodes))):
        others = [other for other in range(len(case.nodes)) if other != k]
        for stand_ins in ({}, *({k: arg} for arg in set(case.nodes[k].args))):
            with suppress(KeyError):  # Something still uses the node.
                yield renumbered(case, others, stand_ins)
    with suppress(Refusal):
        values = ReferenceBackend().run(with_steps(case)).values
        for k, value in enumerate(values):
            if case.nodes[k].args and value is not None:
                yield with_node(case, k, leaf(value))


def _plainer_steps(case: TapeCase) -> Iterator[TapeCase]:
    for k, node in enumerate(case.nodes):
        if node.layout:
            yield with_node(case, k, replace(node, layout=None))
    for index, step in enumerate(case.steps):
        yield _with_step(case, index)
        if isinstance(step, Backward) and step.seed is not None:
            yield _with_step(case, index, Backward(step.output))
        if isinstance(step, Sweep):
            for k in (k for k, slot in enumerate(step.slots) if slot is not None):
                yield _with_step(case, index, _with_slot(step, k, None))


def _plainer_numbers(case: TapeCase) -> Iterator[TapeCase]:
    for plainer in (_plainer_wholes, _plainer_cells):
        for k, node in enumerate(case.nodes):
            for value in () if node.args else plainer(node.fields["value"]):
                yield with_node(case, k, replace(node, fields={**node.fields, "value": value}))
        for index, step in enumerate(case.steps):
            if isinstance(step, Backward) and step.seed is not None:
                yield from (
                    _with_step(case, index, Backward(step.output, seed)) for seed in plainer(step.seed)
                )
            elif isinstance(step, Sweep):
                for k, slot in enumerate(step.slots):
                    for value in () if slot is None else plainer(slot):
                        yield _with_step(case, index, _with_slot(step, k, value))


def _plainer_wholes(tensor: Array) -> Iterator[Array]:
    """Plainest first, and none that is not plainer than `tensor` already is."""
    with np.errstate(all="ignore"):
        options = [np.ones_like(tensor), *(np.asarray(np.round(tensor, digits)) for digits in (0, 1))]
    for option in options:
        if same_bits(option, tensor):
            return
        if np.isfinite(option).all():
            yield option


def _plainer_cells(tensor: Array) -> Iterator[Array]:
    for cell in range(tensor.size if 1 < tensor.size <= MAX_CELLS_ONE_BY_ONE else 0):
        for number in _plainer_wholes(np.asarray(tensor.flat[cell])):
            changed = tensor.copy()
            changed.flat[cell] = number
            yield changed


def _with_step(case: TapeCase, index: int, *steps: Step) -> TapeCase:
    return with_steps(case, *case.steps[:index], *steps, *case.steps[index + 1 :])


def _with_slot(step: Sweep, k: int, slot: Array | None) -> Sweep:
    return replace(step, slots=(*step.slots[:k], slot, *step.slots[k + 1 :]))
