"""Cuts a tape up: to try each node alone, or to try the rest without what is known to fail."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tapelaws.checking.reshaping import MAX_NODES, with_own_dtypes
from tapelaws.checking.sites import ops_in
from tapelaws.checking.subject import REFERENCE
from tapelaws.checking.traits import OF_ELEMENTS, Sites, Traits, by_owner, in_brief, split
from tapelaws.checking.variations import ordinary
from tapelaws.laws.twins import leaf, passes, with_node
from tapelaws.model.backend import Case
from tapelaws.model.cases import Backward, TapeCase


def lone_nodes(case: Case) -> Iterator[TapeCase]:
    """Each op on the right values of its operands, swept from its right gradient. The oldest comes first."""
    if not isinstance(case, TapeCase) or case.directions or not 1 < ops_in(case) <= MAX_NODES:
        return
    right = REFERENCE.run(case)
    for k, node in enumerate(case.nodes):
        if operands := list(dict.fromkeys(node.args)):
            sources = (
                leaf(np.asarray(right.values[arg])) if case.nodes[arg].args else case.nodes[arg]
                for arg in operands
            )
            alone = replace(node, args=tuple(map(operands.index, node.args)))
            steps = (Backward(len(operands), right.grads[k]),)
            yield with_own_dtypes(
                replace(case, nodes=(*sources, alone), steps=steps, dtype=case.dtypes[operands[0]])
            )


def stepped_around(case: Case, sites: Sites, traits: Traits, takes_a_cotangent: bool) -> TapeCase | None:
    """What is left of a tape without the elements, or else the nodes, that have these traits."""
    of_ops = [group for owner, group in by_owner(traits).items() if owner]
    if not (isinstance(case, TapeCase) and of_ops):
        return None
    most_particular = max(of_ops, key=len)
    faulty = {k for k in range(len(case.nodes)) if most_particular <= sites.get(k, frozenset())}
    rest = _without_elements(case, faulty, most_particular)
    return rest if rest or case.directions else _without_nodes(case, faulty, takes_a_cotangent)


def _without_elements(case: TapeCase, faulty: set[int], traits: Traits) -> TapeCase | None:
    """A large tensor has elements of every kind, so one fault in some of them would cover all the others."""
    tests = [OF_ELEMENTS[fact] for _, fact in map(split, in_brief(traits)) if fact in OF_ELEMENTS]
    values = {arg: case.nodes[arg].fields.get("value") for k in faulty for arg in case.nodes[k].args}
    if not tests or any(value is None for value in values.values()):
        return None
    for chosen in (tests, *([test] for test in tests)):
        marked = {
            k: np.logical_and.reduce([test(np.asarray(x)) for test in chosen]) for k, x in values.items()
        }
        if any(elements.any() for elements in marked.values()):
            for k, elements in marked.items():
                x = np.asarray(values[k])
                case = with_node(
                    case, k, replace(case.nodes[k], fields={"value": np.where(elements, ordinary(x), x)})
                )
            return case
    return None


def _without_nodes(case: TapeCase, faulty: set[int], takes_a_cotangent: bool) -> TapeCase | None:
    """With a leaf of the right value for each. None if no op is left."""
    right = REFERENCE.run(case)
    nodes = tuple(
        leaf(np.asarray(right.values[k])) if k in faulty else node for k, node in enumerate(case.nodes)
    )
    left = [k for k, node in enumerate(nodes) if node.args and right.grads[k] is not None]
    if not (left and faulty):
        return None
    steps = tuple(step for step in passes(case) if nodes[step.output].args)
    last = Backward(left[-1], right.grads[left[-1]] if takes_a_cotangent else None)
    rest = with_own_dtypes(replace(case, nodes=nodes, steps=steps or (last,)))
    return rest if rest.dtypes == case.dtypes else None
