"""Inputs for the elementary functions. Each of those has ranges with paths of their own, and some are
narrow."""

from hypothesis import strategies as st

from tapelaws.model.cases import Backward, TapeCase
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.numbers import MODERATE, any_magnitude
from tapelaws.strategies.recipes import composite

CELLS = 512


@composite
def every_magnitude(draw: st.DrawFn, *names: str) -> TapeCase:
    """One op on cells of every size that the dtype has, and a backward pass from it."""
    builder = Builder(draw, climates=[MODERATE])
    cells = any_magnitude(builder.generator(), CELLS, builder.dtype)
    output = builder.add(builder.pick(names), builder.add("leaf", value=cells))
    return builder.case(Backward(output, builder.tensor((CELLS,))))
