"""Tape cases that are a little simpler than a given one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tapelaws.checking.plainer import plainer_cells, plainer_slots, plainer_wholes
from tapelaws.laws.twins import leaf, renumbered, spliced, with_node, with_steps
from tapelaws.model.cases import Backward, Step, Sweep, TapeCase
from tapelaws.model.refusals import Refusal
from tapelaws.reference.backend import ReferenceBackend

MAX_NODES_ONE_BY_ONE = 100


def _smaller_tapes(case: TapeCase) -> Iterator[TapeCase]:
    if not 1 < len(case.nodes) <= MAX_NODES_ONE_BY_ONE:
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
            for k, slot in enumerate(step.slots):
                if slot is not None:
                    yield _with_step(case, index, replace(step, slots=spliced(step.slots, k, None)))


def _halves(case: TapeCase) -> Iterator[TapeCase]:
    """Where all the sources and seeds are vectors of one length, each half of them."""
    seeds = [step.seed for step in case.steps if isinstance(step, Backward) and step.seed is not None]
    shapes = {x.shape for x in (*seeds, *(node.fields["value"] for node in case.nodes if not node.args))}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or shape[0] < 2:
        return
    for half in (slice(shape[0] // 2), slice(shape[0] // 2, None)):
        nodes = [
            node if node.args else replace(node, fields={"value": node.fields["value"][half]})
            for node in case.nodes
        ]
        steps = [
            replace(step, seed=step.seed[half])
            if isinstance(step, Backward) and step.seed is not None
            else step
            for step in case.steps
        ]
        yield replace(case, nodes=tuple(nodes), steps=tuple(steps))


def _plainer_numbers(case: TapeCase) -> Iterator[TapeCase]:
    for plainer in (plainer_wholes, plainer_cells):
        for k, node in enumerate(case.nodes):
            for value in () if node.args else plainer(node.fields["value"]):
                yield with_node(case, k, replace(node, fields={**node.fields, "value": value}))
        for index, step in enumerate(case.steps):
            if isinstance(step, Backward) and step.seed is not None:
                for seed in plainer(step.seed):
                    yield _with_step(case, index, replace(step, seed=seed))
            elif isinstance(step, Sweep):
                for slots in plainer_slots(step.slots, plainer):
                    yield _with_step(case, index, replace(step, slots=slots))


def _with_step(case: TapeCase, index: int, *steps: Step) -> TapeCase:
    return with_steps(case, *spliced(case.steps, index, *steps))


PASSES = (_smaller_tapes, _plainer_steps, _halves, _plainer_numbers, _smaller_tapes)
