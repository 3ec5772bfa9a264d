"""Tape cases that are a little simpler than a given one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from tapelaws.checking import plainer
from tapelaws.checking.reshaping import (
    MAX_NODES,
    fewer_axes,
    narrower,
    plainer_fields,
    with_fitting_cotangents,
)
from tapelaws.laws.twins import leaf, passes, renumbered, spliced, with_node, with_steps
from tapelaws.model.cases import Backward, Direction, Step, Sweep, TapeCase
from tapelaws.model.refusals import Refusal
from tapelaws.model.tensors import Array
from tapelaws.reference.backend import ReferenceBackend


def _shorter_tapes(case: TapeCase) -> Iterator[TapeCase]:
    """A tape that is too long to go through node by node is cut off, and swept from its new end."""
    if len(case.nodes) > MAX_NODES and len(passes(case)) == len(case.steps) and not case.directions:
        for size in (3, len(case.nodes) // 2, len(case.nodes) * 7 // 8):
            yield replace(case, nodes=case.nodes[:size], steps=(Backward(size - 1),))


def _smaller_tapes(case: TapeCase) -> Iterator[TapeCase]:
    if not 1 < len(case.nodes) <= MAX_NODES:
        return
    for k in reversed(range(len(case.nodes))):
        others = [other for other in range(len(case.nodes)) if other != k]
        for stand_ins in ({}, *({k: arg} for arg in set(case.nodes[k].args))):
            with suppress(KeyError):  # Something still uses the node.
                yield from with_fitting_cotangents(renumbered(case, others, stand_ins))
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
        # With no step at all, a backend may meet another error first.
        if len(case.steps) + len(case.directions) > 1:
            yield _with_step(case, index)
        if isinstance(step, Backward) and step.seed is not None:
            yield _with_step(case, index, Backward(step.output))
        if isinstance(step, Sweep):
            for k, slot in enumerate(step.slots):
                if slot is not None:
                    yield _with_step(case, index, replace(step, slots=spliced(step.slots, k, None)))


def _plainer_numbers(case: TapeCase) -> Iterator[TapeCase]:
    for change in plainer.CHANGES:
        for k, node in enumerate(case.nodes):
            for value in () if node.args else change(node.fields["value"]):
                yield with_node(case, k, replace(node, fields={**node.fields, "value": value}))
        for index, step in enumerate(case.steps):
            if isinstance(step, Backward) and step.seed is not None:
                for cotangent in change(step.seed):
                    yield _with_step(case, index, replace(step, seed=cotangent))
            elif isinstance(step, Sweep):
                for slots in plainer.plainer_slots(step.slots, change):
                    yield _with_step(case, index, replace(step, slots=slots))


def _plainer_directions(case: TapeCase) -> Iterator[TapeCase]:
    for name, direction in case.directions.items():
        fewer = [
            spliced(direction.tangents, k, None) for k, t in enumerate(direction.tangents) if t is not None
        ]
        others = [replace(direction, tangents=tangents) for tangents in fewer]
        if direction.seed is not None:
            others.append(replace(direction, seed=None))
        for other in chain(others, *(_with_plainer_numbers(direction, change) for change in plainer.CHANGES)):
            yield replace(case, jvp=other) if name == "jvp" else replace(case, hvp=other)


def _with_plainer_numbers(
    direction: Direction, change: Callable[[Array], Iterator[Array]]
) -> Iterator[Direction]:
    for seed, *tangents in plainer.plainer_slots((direction.seed, *direction.tangents), change):
        yield Direction(direction.output, tuple(tangents), seed)


def _with_step(case: TapeCase, index: int, *steps: Step) -> TapeCase:
    return replace(case, steps=spliced(case.steps, index, *steps))


_SMALLER = (_shorter_tapes, _smaller_tapes, _plainer_steps, narrower, plainer_fields, fewer_axes)
PASSES = (*_SMALLER, _plainer_directions, _plainer_numbers, *_SMALLER)
