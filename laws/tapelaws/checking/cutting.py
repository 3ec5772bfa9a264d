"""Cuts nodes out of a tape: to try each alone, or to try the rest without them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tapelaws.checking.reshaping import MAX_NODES
from tapelaws.checking.subject import REFERENCE
from tapelaws.checking.traits import Sites, Traits, by_owner, ops_in
from tapelaws.laws.twins import leaf, passes
from tapelaws.model.backend import Case
from tapelaws.model.cases import Backward, TapeCase


def lone_nodes(case: Case) -> Iterator[TapeCase]:
    """Each op on the right values of its operands, swept from its right gradient. The oldest comes first."""
    if not isinstance(case, TapeCase) or not 1 < ops_in(case) <= MAX_NODES:
        return
    right = REFERENCE.run(case)
    for k, node in enumerate(case.nodes):
        if operands := list(dict.fromkeys(node.args)):
            sources = (
                leaf(np.asarray(right.values[arg])) if case.nodes[arg].args else case.nodes[arg]
                for arg in operands
            )
            alone = replace(node, args=tuple(map(operands.index, node.args)))
            yield replace(case, nodes=(*sources, alone), steps=(Backward(len(operands), right.grads[k]),))


def stepped_around(case: Case, sites: Sites, traits: Traits, may_seed: bool) -> TapeCase | None:
    """With a leaf of the right value for each node that has these traits. None if no op is left."""
    of_ops = [group for owner, group in by_owner(traits).items() if owner]
    if not (isinstance(case, TapeCase) and of_ops):
        return None
    most_particular, right = max(of_ops, key=len), REFERENCE.run(case)
    nodes = tuple(
        leaf(np.asarray(right.values[k])) if most_particular <= sites.get(k, frozenset()) else node
        for k, node in enumerate(case.nodes)
    )
    left = [k for k, node in enumerate(nodes) if node.args and right.grads[k] is not None]
    if not left or all(new is old for new, old in zip(nodes, case.nodes, strict=True)):
        return None
    steps = tuple(step for step in passes(case) if nodes[step.output].args)
    last = Backward(left[-1], right.grads[left[-1]] if may_seed else None)
    return replace(case, nodes=nodes, steps=steps or (last,))
