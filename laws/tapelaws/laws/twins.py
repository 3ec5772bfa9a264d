"""Makes one case from another, for laws that compare two runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from tapelaws.model.cases import Attempt, Backward, Direction, Node, Step, Sweep, TapeCase
from tapelaws.model.tensors import Array

Item = TypeVar("Item")


def spliced(items: Sequence[Item], index: int, *new: Item) -> tuple[Item, ...]:
    """With `new` in place of the item at `index`."""
    return (*items[:index], *new, *items[index + 1 :])


def with_steps(case: TapeCase, *steps: Step) -> TapeCase:
    """And nothing else to work out."""
    return replace(case, steps=steps, jvp=None, hvp=None)


def with_directions(case: TapeCase, change: Callable[[Direction], Direction]) -> TapeCase:
    return replace(case, jvp=case.jvp and change(case.jvp), hvp=case.hvp and change(case.hvp))


def with_node(case: TapeCase, k: int, node: Node) -> TapeCase:
    return replace(case, nodes=spliced(case.nodes, k, node))


def leaf(value: Array) -> Node:
    return Node("leaf", fields={"value": value})


def renumbered(case: TapeCase, kept: list[int], stand_ins: Mapping[int, int] | None = None) -> TapeCase:
    """Only the `kept` nodes, numbered afresh. A use of a removed node goes to its stand-in."""
    new_ids = {old: new for new, old in enumerate(kept)}
    new_ids |= {old: new_ids[stand_in] for old, stand_in in (stand_ins or {}).items()}

    def new_id(old: int) -> int:
        return new_ids[old] if 0 <= old < len(case.nodes) else below(old)

    def below(bound: int) -> int:
        """Its new number. One that lies off the tape stays as far off."""
        return sum(old < bound for old in kept) + max(0, bound - len(case.nodes)) + min(0, bound)

    def node(old: Node) -> Node:
        return replace(old, args=tuple(map(new_id, old.args)))

    def sweep(old: Backward | Sweep) -> Backward | Sweep:
        if isinstance(old, Backward):
            return replace(old, output=new_id(old.output))
        slots = tuple(old.slots[k] for k in kept if k < len(old.slots))
        return Sweep(slots, below(old.count), below(old.floor))

    def step(old: Step) -> Step:
        if isinstance(old, Attempt):
            return Attempt(node(old.action) if isinstance(old.action, Node) else sweep(old.action))
        return sweep(old) if isinstance(old, Backward | Sweep) else old

    def direction(old: Direction) -> Direction:
        return Direction(new_id(old.output), tuple(old.tangents[k] for k in kept), old.seed)

    nodes = tuple(node(case.nodes[k]) for k in kept)
    return with_directions(replace(case, nodes=nodes, steps=tuple(map(step, case.steps))), direction)


def operands(case: TapeCase) -> list[Array]:
    """Of the last node, in a case of one op."""
    return [case.nodes[k].fields["value"] for k in case.nodes[-1].args]


def passes(case: TapeCase) -> list[Backward]:
    return [step for step in case.steps if isinstance(step, Backward)]


def outputs(case: TapeCase) -> set[int]:
    """The nodes that are differentiated, in any mode."""
    return {step.output for step in passes(case)} | {one.output for one in case.directions.values()}


def the_backward(case: TapeCase) -> Backward:
    """The last step, which the law's strategy makes a backward pass."""
    step = case.steps[-1]
    assert isinstance(step, Backward)
    return step


def the_cotangent(case: TapeCase) -> Array:
    cotangent = the_backward(case).seed
    assert cotangent is not None
    return cotangent


def the_sweep(case: TapeCase) -> Sweep:
    step = case.steps[-1]
    assert isinstance(step, Sweep)
    return step
