"""The chain rule, as a definition. A sweep pushes into its operands' slots; here each node pulls from a log.

So the gradient of a node is its starting slot, plus what its consumers sent it: consumers newest first,
and within one consumer in operand order. The order of that sum is part of the definition.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from tapelaws.laws.log import Log, Sent, accumulate, gather, take
from tapelaws.model.cases import Backward, Sweep, TapeCase, TapeResult
from tapelaws.model.tensors import Array, Slot
from tapelaws.reference.tape import ReferenceTape

Entry: TypeAlias = Callable[[Array], Sequence[tuple[int, Array]]]
"""A recorded node, as its VJP: from its gradient to the targets and contributions that it sends."""


def chained(entries: Sequence[Entry], slots: Sequence[Slot], count: int) -> list[Slot]:
    """The working gradients, where `entries` are the nodes just below `count`, oldest first."""
    gradients = list(slots)
    log: Log = []
    for entry in reversed(entries):
        count -= 1
        gradient, log = take(log, count, slots[count])
        gradients[count] = gradient
        if gradient is not None:
            for target, contribution in entry(gradient):
                log = [Sent(target, contribution), *log]
    return gather(gradients, count, log)


def starting_slots(older: int, cotangent: Array, newer: int) -> list[Slot]:
    """The starting slots of a backward pass: the cotangent at the output, and nothing anywhere else."""
    return [*[None] * older, cotangent, *[None] * newer]


def merged(lasting: Sequence[Slot], working: Sequence[Slot]) -> list[Slot]:
    """Each working gradient is accumulated into its node's lasting slot."""
    return [
        slot if new is None else accumulate(slot, new) for slot, new in zip(lasting, working, strict=True)
    ]


def as_sweep(step: Backward, values: Sequence[Array]) -> Sweep:
    """A backward pass is a sweep of the whole tape, newer nodes included, from the cotangents."""
    cotangent = np.ones_like(values[step.output]) if step.seed is None else step.seed
    return Sweep(
        tuple(starting_slots(step.output, cotangent, len(values) - 1 - step.output)), count=len(values)
    )


def by_the_chain_rule(case: TapeCase) -> TapeResult:
    """What a case of backward passes and sweeps must give. Values and VJPs are the reference's."""
    tape = recorded(case)
    entries = [partial(tape.contributions, entry) for entry in tape.entries]
    lasting: list[Slot] = [None] * len(entries)
    for step in case.steps:
        sweep = as_sweep(step, tape.values()) if isinstance(step, Backward) else step
        assert isinstance(sweep, Sweep)
        lasting = merged(lasting, chained(entries[sweep.floor : sweep.count], sweep.slots, sweep.count))
    frozen = constants(case)
    return TapeResult(tape.values(), [None if k in frozen else slot for k, slot in enumerate(lasting)])


def recorded(case: TapeCase) -> ReferenceTape:
    tape = ReferenceTape(case.profile)
    for node in case.nodes:
        tape.record(node)
    return tape


def constants(case: TapeCase) -> set[int]:
    """The nodes that take no gradient: each `constant`, and each op on constants alone."""
    found: set[int] = set()
    for k, node in enumerate(case.nodes):
        if node.op == "constant" or (node.args and found.issuperset(node.args)):
            found.add(k)
    return found


def needed(case: TapeCase, output: int) -> set[int]:
    """The nodes that the value of `output` depends on, itself included."""
    found = {output}
    for k in reversed(range(output + 1)):
        found.update(case.nodes[k].args if k in found else ())
    return found


def reached(case: TapeCase, output: int) -> set[int]:
    """The nodes that a pass from `output` brings a gradient to. A comparison sends none."""
    tape, found = recorded(case), {output} - constants(case)
    for k, entry in reversed(list(enumerate(tape.entries))):
        if k in found:
            found.update(target for target, _ in tape.contributions(entry, entry.value))
    return found
