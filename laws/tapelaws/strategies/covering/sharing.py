"""Situations that are about wiring: which operands need gradients, and what the op shares with others."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np

from tapelaws.model.cases import TapeCase
from tapelaws.strategies.covering.placements import Placement, Placements
from tapelaws.strategies.covering.scenes import Scene, Situation

_TO_JOIN = ("add", "mul", "sum")


def constants(placements: Placements) -> Iterator[Situation]:
    def tape(constant: tuple[int, ...], scene: Scene) -> TapeCase:
        y = scene.placed(scene.sources(constant=constant))
        return scene.swept(scene.weighted(y) if len(constant) == count else y)

    count = len(placements.usual[0].operands) if placements.usual else 0
    for size in range(1, count + 1):
        for constant in combinations(range(count), size):
            name = " and ".join(map(placements.op.operand_name, constant))
            needs = ("constant", "mul") if size == count else ("constant",)
            yield Situation(f"{name} constant", lambda: placements.usual, partial(tape, constant), needs)


def equal_operands(placements: Placements) -> Iterator[Situation]:
    op = placements.op

    def alike(pair: tuple[int, int]) -> list[Placement]:
        wide = (*placements.usual, *placements.pool)
        return [one for one in wide if len(one.operands) > pair[1] and _have_one_shape(one, pair)][:8]

    def zero_dimensional() -> list[Placement]:
        return list(placements.around(()))

    for pair in combinations(range(len(placements.usual[0].operands) if placements.usual else 0), 2):
        if alike(pair):
            both = " and ".join(map(op.operand_name, pair))
            yield Situation(f"{both} equal", partial(alike, pair), partial(_equal, pair))
            yield Situation(f"{both} one node", partial(alike, pair), partial(_one_node, pair))
    yield Situation("a twin on equal leaves", lambda: placements.usual, _twins, ("add", "mul"))
    if 0 in op.samples.ranks:
        yield Situation("a twin on equal 0-d leaves", zero_dimensional, _twins, ("add", "mul"))
        if op.arity > 1:
            yield Situation(
                "equal 0-d leaves", zero_dimensional, partial(_equal, (op.arity - 2, op.arity - 1))
            )


def _have_one_shape(placement: Placement, pair: tuple[int, int]) -> bool:
    return placement.operands[pair[0]] == placement.operands[pair[1]]


def _equal(pair: tuple[int, int], scene: Scene) -> TapeCase:
    values = scene.operands()
    values[pair[0]] = values[pair[1]] = scene.in_its_domain(pair[1], values[pair[0]])
    return scene.swept(scene.placed(scene.sources(values)))


def _one_node(pair: tuple[int, int], scene: Scene) -> TapeCase:
    values = scene.operands()
    values[pair[0]] = scene.in_its_domain(pair[1], values[pair[0]])
    del values[pair[1]]
    args = scene.sources(values)
    args.insert(pair[1], args[pair[0]])
    return scene.swept(scene.placed(args))


def _twins(scene: Scene) -> TapeCase:
    """A single number may lie where the op is flat, so that is tried at several sizes and both signs."""
    values = scene.operands()
    factors = (1, -1, 0.125, -0.125) if not scene.placement.operands[0] else (1,)
    scaled = [scene.in_their_domains([np.asarray(x * factor) for x in values]) for factor in factors]
    return scene.swept(scene.loss(*(scene.placed(scene.sources(own)) for own in scaled * 2)))


def with_neighbours(placements: Placements) -> Iterator[Situation]:
    tapes: dict[str, Callable[[Scene], TapeCase]] = {
        "operands in an older product": partial(_operands_shared, "mul", True),
        "operands in a newer product": partial(_operands_shared, "mul", False),
        "operands in an older sum": partial(_operands_shared, "add", True),
        "operands in a newer sum": partial(_operands_shared, "add", False),
        "operands computed": _operands_computed,
        "result in an older and a newer product": _result_used_twice,
        "result computed by an older node too": _result_computed_twice,
        "result unused": _result_unused,
        "cotangent shared with an older node": partial(_cotangent_shared, True),
        "cotangent shared with a newer node": partial(_cotangent_shared, False),
    }
    for name, tape in tapes.items():
        yield Situation(name, lambda: placements.usual, tape, _TO_JOIN)
    yield Situation("swept twice", lambda: placements.usual, _swept_twice, ("mul", "repeat_backward"))


def _operands_shared(neighbour: str, is_older: bool, scene: Scene) -> TapeCase:
    """A product saves its operands for its VJP, and a sum hands one gradient to both of its own."""
    args = scene.sources()
    ends = [] if is_older else [scene.placed(args)]
    ends += [scene.add(neighbour, k, scene.beside(k)) for k in args]
    return scene.swept(scene.loss(*ends, *([scene.placed(args)] if is_older else [])))


def _operands_computed(scene: Scene) -> TapeCase:
    """A framework may take more liberties with a tensor that the user does not hold."""
    halves = scene.sources([x / 2 for x in scene.operands()])
    args = [scene.add("add", k, k) for k in halves]
    return scene.swept(scene.loss(*map(scene.weighted, args), scene.placed(args)))


def _result_used_twice(scene: Scene) -> TapeCase:
    y = scene.placed()
    return scene.swept(scene.loss(y, y))


def _result_computed_twice(scene: Scene) -> TapeCase:
    args = scene.sources()
    return scene.swept(scene.loss(scene.placed(args), scene.placed(args)))


def _result_unused(scene: Scene) -> TapeCase:
    args = scene.sources()
    scene.placed(args)
    return scene.swept(scene.loss(*args))


def _cotangent_shared(is_older: bool, scene: Scene) -> TapeCase:
    """An addition sends one buffer to the op and to a product, whose VJP runs after the op's or before."""
    args = scene.sources()
    ends = [] if is_older else [scene.placed(args)]
    ends.append(scene.weighted(scene.leaf(scene.tensor(scene.placement.result))))
    ends += [scene.placed(args)] if is_older else []
    return scene.swept(scene.add("add", *(scene.in_dtype(k, scene.dtype) for k in ends)))


def _swept_twice(scene: Scene) -> TapeCase:
    return scene.swept(scene.weighted(scene.placed()), passes=2)
