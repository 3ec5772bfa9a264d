"""Situations that are about the numbers: masks, zeros, ties and the ends of an op's domain."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import isfinite, prod

import numpy as np

from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Array, Shape, finfo
from tapelaws.strategies.covering import field_pairs
from tapelaws.strategies.covering.placements import Placement, Placements, best
from tapelaws.strategies.covering.scenes import Scene, Situation

ROWS, COLUMNS = 18, 132
_LENGTHS = np.array([16, 32, 64, 128, 1, COLUMNS - 1])
"""Of the hidden stretch, from row to row: the usual tiles, and the least and most."""

# Whether an element is hidden, by its row and column. Only the last mask hides a row in full.
_MASKS: Mapping[str, Callable[[Array, Array], Array]] = {
    "prefixes": lambda i, j: j < _LENGTHS[i % len(_LENGTHS)],
    "suffixes": lambda i, j: j >= _LENGTHS[i % len(_LENGTHS)],
    "upper triangle": lambda i, j: j > i,
    "lower triangle": lambda i, j: j < i,
    "tiles of 16": lambda i, j: (i // 16 + j // 16) % 2 == 0,
    "tiles of 64": lambda i, j: (i + j // 64) % 2 == 1,
    "scattered": lambda i, j: (i + j * j) % 7 < 2,
    "whole rows": lambda i, j: i % 5 == 3,
}


def masks(placements: Placements) -> Iterator[Situation]:
    """An op that takes no mask may still stand before one, and so has zeros in its cotangent."""
    op = placements.op
    rank = max(min(op.samples.ranks), 2)

    def room(placement: Placement) -> tuple[int, ...]:
        rows, columns = (0, 0, *placement.shapes[-2 if op.samples.mask else -1])[-2:]
        return placements.fullness(placement)[0], min(columns, COLUMNS), min(rows, ROWS)

    def wide() -> list[Placement]:
        candidates = placements.around((*[1] * (rank - 2), ROWS, COLUMNS), [COLUMNS])
        return best((one for one in candidates if prod(one.result) <= COLUMNS**2), room)

    if op.samples.mask or any(one.result for one in placements.usual):
        for name, mask in _MASKS.items():
            title = name if op.samples.mask else f"{name} of the cotangent"
            yield Situation(title, wide, partial(_masked, mask))


def _masked(mask: Callable[[Array, Array], Array], scene: Scene) -> TapeCase:
    def hidden(shape: Shape) -> Array:
        rows, columns = np.indices((1, 1, *shape)[-2:])
        return np.broadcast_to(mask(rows, columns).reshape(shape[-2:]), shape)

    if scene.op.samples.mask:
        values, scene.fields = scene.op.samples.mask(hidden, scene.operands(), scene.fields)
        return scene.swept(scene.placed(scene.sources(values)))
    y = scene.placed()
    return scene.swept(y, np.where(hidden(scene.shapes[y]), 0, scene.like(y)))


def _roomy(placements: Placements) -> list[Placement]:
    return best(placements.usual, lambda one: prod(one.operands[0]) >= 100)


def _zeros(placements: Placements) -> Situation:
    return Situation("zeros", partial(_roomy, placements), partial(_with_specials, lambda _: [0, 0, 1]))


def special_values_of_derivatives(placements: Placements) -> Iterator[Situation]:
    """A derivative's own rule may be unstable where the VJP is not."""
    op = placements.op
    yield _zeros(placements)._replace(needs_the_widest=True)
    if not op.exact and op.samples.group in ("elements", "sums", "rows", "losses"):
        for side, sign in (("below", -1), ("above", 1)):
            yield Situation(f"far {side} zero", partial(_roomy, placements), partial(_past_exp, sign))


def _past_exp(sign: int, scene: Scene) -> TapeCase:
    """Some elements of the main operand are so large that exp of their size overflows."""
    values = scene.operands()
    values[scene.op.samples.main].flat[::5] = sign * np.ceil(1.125 * np.log(float(finfo(scene.dtype).max)))
    return scene.swept(scene.placed(scene.sources(scene.in_their_domains(values))))


def special_values(placements: Placements) -> Iterator[Situation]:
    op, usual = placements.op, partial(_roomy, placements)

    def with_each_setting(name: str, tape: Callable[[Scene], TapeCase]) -> list[Situation]:
        rows = field_pairs.situations(placements)
        own = [one._replace(name=f"{name}, with {one.name}", tape=tape) for one in rows]
        return own or [Situation(name, usual, tape)]

    ends, infinities = partial(_with_specials, _ends), partial(_with_specials, lambda _: [-np.inf, np.inf])
    yield _zeros(placements)
    yield Situation("ties", usual, _tied)
    if op.samples.group == "elements":  # A field may move the ends, as an exponent does.
        yield from with_each_setting("ends of the domain", ends)
    else:
        yield Situation("ends of the domain", usual, ends)
    if op.samples.group == "movement":  # What it leaves out must leave no trace.
        yield from with_each_setting("infinities", infinities)


def _ends(scene: Scene) -> list[float]:
    """Where domains end and kinks lie: at 0, at ±1, and at what a field says."""
    fields = {**scene.op.defaults, **scene.fields}.values()
    stated = [x for x in fields if isinstance(x, float) and isfinite(x) and abs(x) >= 2**-6]
    return [0, 1, -1, *stated[:2]]


def _with_specials(specials: Callable[[Scene], list[float]], scene: Scene) -> TapeCase:
    """Elements at one place take them in every combination. Most stay ordinary, so that bounds still tell."""
    values, listed = scene.operands(), np.array(specials(scene), scene.dtype)
    for position, x in enumerate(values):
        steps = np.arange(min((x.size + 2) // 3, len(listed) ** len(values)))
        x.flat[steps] = listed[steps // len(listed) ** position % len(listed)]
    return scene.swept(scene.placed(scene.sources(scene.in_their_domains(values))))


def _tied(scene: Scene) -> TapeCase:
    """The greatest and the least of each operand come several times, side by side."""
    values = scene.operands()
    for x in values:
        x.flat[: (x.size + 5) // 6], x.flat[x.size - x.size // 6 :] = 2, -2
    return scene.swept(scene.placed(scene.sources(scene.in_their_domains(values))))
