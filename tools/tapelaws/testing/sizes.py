"""The values of one size that are worth a case."""

from bisect import bisect_left
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from numpy.random import Generator

from tapelaws.model.refusals import InvalidArgument

SMALL, MODERATE = 20, 160
FEW = 12
"""With no more choices than this, each gets a case."""


class Size:
    """Whole numbers are kept in ascending order. Other choices, such as dtypes or flags, stay as listed."""

    def __init__(self, name: str, choices: Any) -> None:
        if isinstance(choices, str) or not isinstance(choices, Iterable):
            raise InvalidArgument(f"sizes[{name!r}] must be a range or a list, not {choices!r}")
        self.choices: Any = choices if isinstance(choices, range) and choices.step > 0 else list(choices)
        if not self.choices:
            raise InvalidArgument(f"sizes[{name!r}] is empty")
        self.is_number = isinstance(self.choices, range) or all(
            isinstance(x, Integral) and not isinstance(x, bool) for x in self.choices
        )
        if self.is_number and not isinstance(self.choices, range):
            self.choices = sorted(set(map(int, self.choices)))

    def small(self, rng: Generator) -> Any:
        return self._ragged(rng, 2, SMALL)

    def moderate(self, rng: Generator) -> Any:
        """Past a block of 64, if it can be."""
        return self._ragged(rng, 65, MODERATE)

    def _ragged(self, rng: Generator, least: int, most: int) -> Any:
        """In that range, or else one of the few nearest it; and no multiple of 16, if there is a choice."""
        near = self.choices
        if self.is_number:
            first, last = bisect_left(near, least), bisect_left(near, most + 1)
            near = near[first:last] or near[max(first - 3, 0) : first] or near[:1]
            near = [n for n in near if n % 16] or near
        return near[rng.integers(len(near))]

    def edges(self) -> list[Any]:
        """The smallest three; each power of two from 8, with the nearest on both sides; and the largest."""
        count = len(self.choices)
        if not self.is_number or count <= FEW:
            return list(self.choices)
        places = {0, 1, 2, count - 1}
        for block in (2**power for power in range(3, self.choices[-1].bit_length())):
            above = bisect_left(self.choices, block + 1)
            places |= {bisect_left(self.choices, block) - 1, above - 1, above}
        return [self.choices[place] for place in sorted(places) if 0 <= place < count]

    def anywhere(self, rng: Generator) -> Any:
        """Each order of magnitude is as likely."""
        return self.choices[int(len(self.choices) ** rng.random() * rng.uniform(1, 2)) % len(self.choices)]

    def smaller_than(self, value: Any) -> list[Any]:
        """To shrink to, from the smallest."""
        place = self.choices.index(value)
        halves = {place - (place >> level) for level in range(1, place.bit_length())}
        listed = [self.choices[k] for k in sorted({0, 1, 2} | halves) if k < place]
        if not self.is_number:
            return listed
        return sorted({*listed, *(n for n in self.edges() if n < value)})
