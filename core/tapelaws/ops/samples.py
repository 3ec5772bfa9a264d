"""What the generators of cases need to know of an op. They have no list of ops of their own."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator

from tapelaws.model.refusals import Unavailable
from tapelaws.model.shapes import MAX_RANK, broadcast
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.fields import Fields

Option = TypeVar("Option")


class Choices(Protocol):
    """A source of random choices. A failing case shrinks towards the first option of each."""

    corners: bool
    """Whether to include what only our specification settles, and frameworks need not agree on."""
    dtypes: Sequence[str]

    def has(self, feature: str) -> bool: ...
    def between(self, low: int, high: int) -> int: ...
    def pick(self, options: Sequence[Option]) -> Option: ...
    def shuffled(self, options: Sequence[Option]) -> list[Option]: ...
    def one_in(self, odds: int, shrinks_to: bool = False) -> bool: ...
    def generator(self) -> Generator: ...
    def extent(self, beside: Shape = ()) -> int: ...
    def broadcast_partner(self, shape: Shape, spare_axes: int = 0) -> Shape: ...


Drawn: TypeAlias = tuple[Sequence[Shape], Fields]
Hidden: TypeAlias = Callable[[Shape], Array]
Masking: TypeAlias = Callable[[Hidden, list[Array], Fields], tuple[list[Array], Fields]]
Options: TypeAlias = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Samples:
    draw: Callable[[Choices, Shape], Drawn] = lambda choices, x: ([], {})
    """From the shape of the main operand, the shapes of the others and the fields."""
    ranks: Collection[int] = range(MAX_RANK + 1)
    accepts: Callable[[Shape, bool], bool] = lambda x, corners: True
    """Whether the main operand may have this shape, in which some extent is 0."""
    fitted: Callable[[Shape], Shape] = lambda x: x
    """The nearest shape that the main operand may have."""
    main: int = 0
    """The position of the main operand."""
    domain: Callable[[int, Array], Array] | None = None
    """Moves the elements of the operand at a position to where the op is finite."""
    in_16_bits: Callable[[int, Array], Array] | None = None
    """Likewise, to where its bound still tells something in 16 bits or TF32. Position -1 is the cotangent."""
    own_axes: int | None = None
    """If the operands broadcast, how many last axes of each take no part in that."""
    group: str = ""
    """The kind of kernel, at whose edges it is tried: elements, sums, losses, rows, movement or products."""
    spanning: Callable[[int, int, int], list[Shape]] | None = None
    """The operands of a product of so many rows, terms and columns."""
    hazards: Collection[str] = ()
    """Inputs on which implementations go wrong. `certify/families.py` has those that there are."""
    factors: Callable[..., Mapping[str, Hashable]] | None = None
    """From the operands' shapes and the fields, more facts whose values a certificate pairs with each other
    and with the fields'. One that has a field's name takes its place."""
    layers: Callable[[], Iterable[Drawn]] = tuple
    """All operands and the fields, as common models have them. Libraries have special kernels for those."""
    long_sums: Callable[[int], Iterable[Drawn]] = lambda terms: ()
    """Likewise, with sums of so many terms, where it takes a field to make one that long."""
    mask: Masking | None = None
    """For an op that takes a mask. It is told what is hidden of a shape, and changes operands and fields."""
    cases: int = 100
    """How many each of its laws gets in `check`."""

    def needs_no_sign(self, position: int) -> bool:
        return bool(self.domain and self.domain(position, np.array(-2.0)) > 0)

    def moved(self, position: int, x: Array, is_coarse: bool) -> Array:
        """Into its domain."""
        for move in (self.in_16_bits if is_coarse else None, self.domain):
            x = np.asarray(move(position, x)) if move else x
        return x

    def but(self, **changes: Any) -> "Samples":
        return replace(self, **changes)


def unsigned(position: int, x: Array) -> Array:
    return np.abs(x)


def masked_last(hidden: Hidden, operands: list[Array], fields: Fields) -> tuple[list[Array], Fields]:
    """-inf in the last operand."""
    return [*operands[:-1], np.where(hidden(operands[-1].shape), -np.inf, operands[-1])], fields


def elementwise(
    operands: int = 1, *, fields: Options | None = None, positive: bool = False, broadcasts: bool = True
) -> Samples:
    """For an op that works element by element. `fields` lists the values to try for each field."""

    def draw(choices: Choices, x: Shape) -> Drawn:
        others = list[Shape]()
        for _ in range(operands - 1):
            others.append(choices.broadcast_partner(x) if broadcasts else x)
            x = broadcast(x, others[-1])
        return others, picked(choices, fields)

    return Samples(
        draw, domain=unsigned if positive else None, own_axes=0 if broadcasts else None, group="elements"
    )


def rows(parameters: int = 0, *, fields: Options | None = None, positive: bool = False) -> Samples:
    """For an op along the last axis. Each of its other operands, the `parameters`, is one row long."""
    return Samples(
        lambda choices, x: ([x[-1:]] * parameters, picked(choices, fields)),
        ranks=range(1, MAX_RANK + 1),
        accepts=lambda x, corners: corners or x[-1] > 0,
        domain=unsigned if positive else None,
        group="rows",
        cases=60,
    )


def reduction(*, fields: Options | None = None, positive: bool = False) -> Samples:
    """For an op with the fields `axes` and `keepdims`."""

    def draw(choices: Choices, x: Shape) -> Drawn:
        return [], {**_some_axes(choices, x), **picked(choices, fields)}

    return Samples(draw, domain=unsigned if positive else None, group="sums")


def movement(draw: Callable[[Choices, Shape], Drawn], least_rank: int = 1) -> Samples:
    return Samples(draw, ranks=range(least_rank, MAX_RANK + 1), group="movement")


def signed(choices: Choices, axis: int, rank: int) -> int:
    return axis - rank * choices.between(0, 1)


def some_axis(choices: Choices, x: Shape) -> int:
    return signed(choices, choices.between(0, len(x) - 1), len(x))


def _some_axes(choices: Choices, x: Shape) -> Fields:
    if not (x or choices.corners) or choices.one_in(4, shrinks_to=True):
        return {}
    span = max(len(x), 1)
    axes = [signed(choices, axis, span) for axis in range(span) if choices.one_in(2)]
    return {"axes": tuple(axes[:: choices.pick((1, -1))]), "keepdims": choices.one_in(2)}


def picked(choices: Choices, fields: Options | None) -> Fields:
    """A field is left out where None is picked."""
    for name, options in (fields or {}).items():
        if not (isinstance(options, list | tuple | range) and options):
            raise Unavailable(f"the samples of an op need a list of values for {name}, not {options!r}")
    chosen = {name: choices.pick(options) for name, options in (fields or {}).items()}
    return {name: value for name, value in chosen.items() if value is not None}
