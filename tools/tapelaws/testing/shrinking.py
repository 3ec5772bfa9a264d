"""Makes a failing case small and plain, while the same tensor stays wrong."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from tapelaws.testing.judging import Verdict
from tapelaws.testing.plan import Recipe
from tapelaws.testing.sizes import Size

MOST_TRIES = 200
MOST_ELEMENTS = 50_000_000
"""In the tapes of all tries together, which keeps shrinking to seconds."""


def shrunk(first: Verdict, sizes: Mapping[str, Size], judge: Callable[[Recipe], Verdict | None]) -> Verdict:
    """`judge` gives None for a recipe that cannot be run."""
    best, tries, elements, tried = first, 0, 0, [first.case.recipe]
    moves = [partial(_smaller, name, size) for name, size in sizes.items()]
    moves += [partial(_plainer_cotangent), partial(_plainer_values, len(first.case.names))]
    while True:
        before = best
        for move in moves:
            for recipe in move(best.case.recipe):
                if tries >= MOST_TRIES or elements >= MOST_ELEMENTS:
                    return best
                if recipe in tried:
                    continue
                tried.append(recipe)
                verdict, tries = judge(recipe), tries + 1
                elements += verdict.case.reading.elements if verdict else 0
                if verdict and _fails_alike(verdict, first):
                    best = verdict
                    break
        if best is before:
            return best


def _fails_alike(verdict: Verdict, first: Verdict) -> bool:
    if not first.mistakes:
        return bool(verdict.answer.complaint) and type(verdict.answer.error) is type(first.answer.error)
    return first.mistakes[0].name in [mistake.name for mistake in verdict.mistakes]


def _smaller(name: str, size: Size, recipe: Recipe) -> Iterator[Recipe]:
    for value in size.smaller_than(recipe.sizes[name]):
        yield replace(recipe, sizes={**recipe.sizes, name: value})


def _plainer_cotangent(recipe: Recipe) -> Iterator[Recipe]:
    yield replace(recipe, layout="contiguous")
    for cotangent in ("ones", "one in the first element", "one in the last element", "integers", "normal"):
        if cotangent == recipe.cotangent:
            return
        yield replace(recipe, cotangent=cotangent)


def _plainer_values(inputs: int, recipe: Recipe) -> Iterator[Recipe]:
    yield from (replace(recipe, ones=recipe.ones | {position}) for position in reversed(range(inputs)))
    for values in ("integers", "normal"):
        if values == recipe.values:
            break
        yield replace(recipe, values=values, only=None, is_scaled=False)
    yield from (replace(recipe, bits=bits) for bits in (1, 2, 4) if bits < (recipe.bits or 5))
