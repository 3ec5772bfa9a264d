"""A gradient slot: how it is read, filled, added to and emptied."""

from dataclasses import replace

import numpy as np

from tapelaws.laws.chain import reached, recorded
from tapelaws.laws.expect import expect, expect_grads
from tapelaws.laws.registry import law
from tapelaws.laws.twins import the_backward, the_sweep, with_steps
from tapelaws.model.backend import Backend
from tapelaws.model.cases import Backward, TapeCase, ZeroGrad
from tapelaws.model.tensors import Array
from tapelaws.strategies.tapes import deposits, short_tapes


def deposited(case: TapeCase) -> list[Array]:
    return [
        slot for step in case.steps for slot in the_sweep(with_steps(case, step)).slots if slot is not None
    ]


@law("slot.unset_reads_none", given=short_tapes(Backward))
def unset_reads_none(backend: Backend, case: TapeCase) -> None:
    """Every reached node has a gradient, leaf or not. Every other reads as none, which is not zeros."""
    holding = {k for k, grad in enumerate(backend.run(case).grads) if grad is not None}
    expected = reached(case, the_backward(case).output)
    expect(
        holding == expected, f"expected gradients at nodes {sorted(expected)}, got them at {sorted(holding)}"
    )


@law("slot.dense_read", given=short_tapes(Backward, dense_grads=True))
def dense_read(backend: Backend, case: TapeCase) -> None:
    """Read densely, an empty slot is +0.0 in its node's shape, and a full one is what it holds."""
    held, values = backend.run(replace(case, dense_grads=False)).grads, recorded(case).values()
    expect_grads(
        backend.run(case), [np.zeros_like(values[k]) if g is None else g for k, g in enumerate(held)]
    )


@law("slot.first_moves_in", given=deposits(1))
def first_moves_in(backend: Backend, case: TapeCase) -> None:
    """An empty slot takes a contribution unchanged, -0.0 included."""
    expect_grads(backend.run(case), deposited(case))


@law("slot.later_ones_add", given=deposits(4))
def later_ones_add(backend: Backend, case: TapeCase) -> None:
    """A full slot becomes held + contribution, rounded each time."""
    a, b, c, d = deposited(case)
    expect_grads(backend.run(case), [((a + b) + c) + d])


@law("slot.reset_then_moves_in", given=short_tapes(Backward, ZeroGrad, Backward))
def reset_then_moves_in(backend: Backend, case: TapeCase) -> None:
    """After `zero_grad`, a pass leaves what it would on a fresh tape."""
    expect_grads(backend.run(case), backend.run(with_steps(case, the_backward(case))).grads)
