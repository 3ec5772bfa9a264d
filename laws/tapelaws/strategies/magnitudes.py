"""Inputs for the elementary functions. Each of those has ranges with paths of their own, and some are
narrow."""

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.cases import Backward, TapeCase
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.numbers import MODERATE

CELLS = 512
# Between these powers of two, the functions are neither their first term nor their limit.
TELLING_EXPONENTS = (-4, 10)


@st.composite
def every_magnitude(draw: st.DrawFn, *names: str) -> TapeCase:
    """One op on cells of every size that the dtype has, and a backward pass from it."""
    builder = Builder(draw, climates=[MODERATE])
    rng, info = builder.generator(), np.finfo(builder.dtype)
    anywhere = rng.integers(info.minexp - info.nmant, info.maxexp - 1, CELLS // 2)
    exponents = np.concatenate([rng.integers(*TELLING_EXPONENTS, CELLS // 2), anywhere])
    cells = np.ldexp(rng.uniform(1, 2, CELLS) * rng.choice([1, -1], CELLS), rng.permutation(exponents))
    output = builder.add(builder.pick(names), builder.add("leaf", value=cells.astype(builder.dtype)))
    return builder.case(Backward(output, builder.tensor((CELLS,))))
