"""A kind of fault makes a faulty part for each op, optimizer or layout that it is planted in."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from tapelaws.model.backend import Backend
from tapelaws.mutants.registry import backend_with

Maker: TypeAlias = Callable[[str], Any]


@dataclass(frozen=True)
class Kind:
    number: int
    title: str
    fault: str
    shows_as: str
    """A level that fails, or `convention`."""


@dataclass(frozen=True)
class Planted:
    kind: Kind
    place: str
    law: str
    make: Maker

    @property
    def name(self) -> str:
        return f"fault-{self.kind.number}-{self.place}"

    @property
    def backend(self) -> Backend:
        return backend_with(self.make(self.place), self.place, f"mutant:{self.name}")


KINDS: dict[int, Kind] = {}
PLANTED: dict[str, Planted] = {}


def kind(
    number: int, title: str, places: Iterable[str], law: str, shows_as: str = "correct"
) -> Callable[[Maker], Maker]:
    """`law` is the law of a certificate that must catch it, with {} for the place up to any dot. The
    docstring is the fault."""

    def register(make: Maker) -> Maker:
        KINDS[number] = Kind(number, title, " ".join((inspect.getdoc(make) or "").split()), shows_as)
        for place in places:
            planted = Planted(KINDS[number], place, law.format(place.partition(".")[0]), make)
            PLANTED[planted.name] = planted
        return make

    return register
