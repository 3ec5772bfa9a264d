"""Faults that stay within the error bounds on all but a few inputs. They are what `hunt` is measured on."""

import numpy as np

from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference import elementary
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.ops import cells, layers
from tapelaws.reference.ops.rule import Recorded


@mutant("tanh_saturates_early", caught_by="edges.functions", op="tanh")
def tanh_saturates_early(ar: Arithmetic, x: Array) -> Recorded:
    """In float32, `tanh` is 1 from 7.5 on. That is outside the error bound only just past 7.5."""
    value, vjp = cells.tanh(ar, x)
    return np.where((abs(x) >= 7.5) & (x.dtype == np.float32), np.sign(x), value), vjp


@mutant("softmax_skips_small_terms", caught_by="edges.rows", op="softmax")
def softmax_skips_small_terms(ar: Arithmetic, x: Array) -> Recorded:
    """The sum in `softmax` leaves out terms below 8 ulps of 1. That is outside the error bound only if most
    of a row is just below that."""
    e = elementary.exp(layers.shifted(x))
    kept = np.where(e < 8 * np.finfo(x.dtype).eps, 0, e)
    return e / layers.row_sums(ar, kept), layers.softmax(ar, x)[1]


@mutant("sqrt_vjp_guarded", caught_by="edges.functions", op="sqrt")
def sqrt_vjp_guarded(ar: Arithmetic, x: Array) -> Recorded:
    """In float32, the VJP of `sqrt` adds 1e-12 to its divisor. That is outside the error bound only for x
    below about 3e-14."""
    y, guard = cells.sqrt(ar, x)[0], 1e-12 if x.dtype == np.float32 else -0.0
    return y, lambda g: [(0, g / (y + y + guard))]
