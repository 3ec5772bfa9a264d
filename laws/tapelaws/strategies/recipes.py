"""Hypothesis strategies that can also be drawn from plain bytes, several times as fast.

All that they draw is whole numbers. `Bytes` reads those as Hypothesis's `fuzz_one_input` does, so the same
bytes give the same case either way, and Hypothesis can take over a failing one to shrink it.
"""

import io
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from hypothesis import strategies as st

Arguments = ParamSpec("Arguments")
Drawn = TypeVar("Drawn")
Mapped = TypeVar("Mapped")
Drawing = TypeVar("Drawing")
StrategyMaker: TypeAlias = Callable[Arguments, st.SearchStrategy[Drawn]]


class NoCase(Exception):
    """These choices lead to no case: the bytes have run out, or a backend's limits are in the way."""


class Bytes:
    """Stands in for Hypothesis's `draw`."""

    def __init__(self, entropy: bytes) -> None:
        self._read = io.BytesIO(entropy).read

    def __call__(self, strategy: Any) -> Any:
        return strategy.recipe(self)

    def up_to(self, most: int) -> int:
        bits = most.bit_length()
        width, mask = (bits + 7) // 8, (1 << bits) - 1
        while len(word := self._read(width)) == width:
            if (number := int.from_bytes(word) & mask) <= most:
                return number
        raise NoCase


def has_recipe(strategy: st.SearchStrategy[Any]) -> bool:
    return "recipe" in vars(strategy)


def _with_recipe(
    strategy: st.SearchStrategy[Drawn], recipe: Callable[[Any], Drawn]
) -> st.SearchStrategy[Drawn]:
    vars(strategy)["recipe"] = recipe
    return strategy


@cache
def up_to(most: int) -> st.SearchStrategy[int]:
    return _with_recipe(st.integers(0, most), lambda source: source.up_to(most))


def composite(build: Callable[Concatenate[st.DrawFn, Arguments], Drawn]) -> StrategyMaker[Arguments, Drawn]:
    """Like `st.composite`, for a function that draws only `up_to` and other strategies made here."""

    @wraps(build)
    def strategy(*args: Arguments.args, **kwargs: Arguments.kwargs) -> st.SearchStrategy[Drawn]:
        def recipe(draw: st.DrawFn) -> Drawn:
            return build(draw, *args, **kwargs)

        return _with_recipe(_following(recipe), recipe)

    return strategy


@st.composite
def _following(draw: st.DrawFn, recipe: Callable[[st.DrawFn], Drawn]) -> Drawn:
    return recipe(draw)


@composite
def mapped(draw: st.DrawFn, strategy: st.SearchStrategy[Drawn], change: Callable[[Drawn], Mapped]) -> Mapped:
    return change(draw(strategy))


def plainest() -> Any:
    """Stands in for Hypothesis's `draw`, and takes the first option of every choice."""
    return Bytes(bytes(8192))


def drawn_with(
    builder: Callable[..., Drawing], *given: Any, **named: Any
) -> Callable[[Callable[Concatenate[Drawing, Arguments], Drawn]], StrategyMaker[Arguments, Drawn]]:
    """Like `composite`, but the function is given `builder(draw, *given, **named)` in place of `draw`."""
    return lambda build: composite(lambda draw, *a, **k: build(builder(draw, *given, **named), *a, **k))
