"""Random numbers that depend only on the seed, the step, and the place of the draw in the forward pass."""

from dataclasses import dataclass
from math import prod

import numpy as np

from tapelaws.model.tensors import Array, Shape

BITS = 24
"""So many of each word are used, since float32 holds them exactly."""


@dataclass(frozen=True)
class Draws:
    seed: int
    step: int

    def _integers(self, place: int, shape: Shape) -> Array:
        """NumPy keeps the raw stream of Philox4x64-10 the same in every version."""
        counter = np.array([0, 0, place, self.step], np.uint64)
        words = np.random.Philox(key=self.seed, counter=counter).random_raw((prod(shape) + 1) // 2)
        halves = np.asarray(words, "<u8").view("<u4")[: prod(shape)]
        halves >>= 32 - BITS
        return halves.reshape(shape)

    def uniform(self, place: int, shape: Shape, dtype: str) -> Array:
        """From 0 to below 1."""
        return np.asarray(np.ldexp(self._integers(place, shape).astype(dtype), -BITS))

    def bernoulli(self, place: int, shape: Shape, dtype: str, chance: float) -> Array:
        return np.asarray(self._integers(place, shape) < round(chance * 2**BITS), dtype)
