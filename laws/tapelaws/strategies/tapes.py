"""Whole tapes, with the steps that each family of laws needs."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.cases import Backward, Step, Sweep, TapeCase, ZeroGrad
from tapelaws.strategies.builder import Builder
from tapelaws.strategies.numbers import MODERATE
from tapelaws.strategies.recipes import drawn_with

LONG = 32
SHORT = 8
DEEP = 5000


def grown(draw: st.DrawFn, most: int = SHORT) -> Builder:
    builder = Builder(draw)
    builder.grow(most)
    if builder.one_in(2):
        builder.join()
    return builder


@drawn_with(grown, LONG)
def tapes(builder: Builder) -> TapeCase:
    """From one to three backward passes, from any outputs."""
    return builder.case(*[builder.backward() for _ in range(builder.pick((1, 1, 1, 2, 2, 3)))])


@drawn_with(grown, LONG)
def tapes_with_slots(builder: Builder) -> TapeCase:
    """One sweep, from any starting slots over any stretch of the tape."""
    return builder.case(builder.sweep())


@drawn_with(grown)
def short_tapes(builder: Builder, *pattern: type[Step], dense_grads: bool = False) -> TapeCase:
    """A step of each type in `pattern`."""
    makers: dict[type, Any] = {Backward: builder.backward, Sweep: builder.sweep, ZeroGrad: ZeroGrad}
    return builder.case(*(makers[kind]() for kind in pattern), dense_grads=dense_grads)


@drawn_with(Builder)
def deposits(builder: Builder, times: int) -> TapeCase:
    """One leaf, and sweeps that put a tensor straight into its slot."""
    shape = builder.shapes[builder.source(builder.shape(), "leaf")]
    return builder.case(*[Sweep((builder.tensor(shape),), count=0) for _ in range(times)])


@drawn_with(grown)
def slots_at_sources(builder: Builder) -> TapeCase:
    slots = [None if node.args else builder.tensor(node.fields["value"].shape) for node in builder.nodes]
    return builder.case(Sweep(tuple(slots), len(slots)))


@drawn_with(grown)
def one_sender(builder: Builder) -> TapeCase:
    """A sweep in which only the last node sends, and it does hold a gradient."""
    slots = (*builder.slots(odds=2)[:-1], builder.like(-1))
    return builder.case(Sweep(slots, count=len(slots), floor=len(slots) - 1))


@drawn_with(Builder, distributions=[MODERATE])
def chains(builder: Builder) -> TapeCase:
    """A chain of 5,000 nodes or more (or a short one, to shrink to), whose values stay moderate."""
    shape = builder.pick(((), (3,)))
    x, rng = builder.source(shape, "leaf"), builder.generator()
    near_one = builder.add("constant", value=np.asarray(rng.uniform(0.999, 1.001, shape), builder.dtype))
    length = builder.pick((2, 64, 1100, *range(DEEP, DEEP + 7)))
    y = x
    for k, op in enumerate(rng.choice(["mul", "add", "sub"], length).tolist()):
        # The leaf joins only now and then: each use stays in the log of `chained`, which every node scans.
        y = builder.add(op, y, near_one) if k % 50 else builder.add("add", y, x)
    return builder.case(builder.backward(y))
