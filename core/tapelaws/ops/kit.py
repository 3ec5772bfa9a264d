# ruff: noqa: F401
"""All that the file of a built-in op may need, in one import."""

from tapelaws.model import shapes
from tapelaws.model.balls import ULPS, Ball
from tapelaws.model.tensors import Array, Shape
from tapelaws.ops.bounds import Bounded, bounded_as, bounded_in_16_bits_as, derived_bound, in_16_bits, widest
from tapelaws.ops.fields import Fields, Integers
from tapelaws.ops.registry import op, primitive, shorthand
from tapelaws.ops.samples import (
    Choices,
    Drawn,
    Hidden,
    Samples,
    elementwise,
    masked_last,
    movement,
    picked,
    reduction,
    rows,
    some_axis,
    unsigned,
)
from tapelaws.ops.sum_bounds import added_in_turn, averaged, by_count
from tapelaws.ops.tensor import Tensor
