"""A case of one op, as the value and VJP laws read it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tapelaws.laws.chain import constants
from tapelaws.laws.expect import expect_grads, expect_values
from tapelaws.laws.log import accumulate
from tapelaws.laws.sums import Order
from tapelaws.laws.twins import the_sweep
from tapelaws.model.backend import Backend
from tapelaws.model.cases import TapeCase
from tapelaws.model.tensors import Array, Slot


def operands(case: TapeCase) -> list[Array]:
    return [case.nodes[k].fields["value"] for k in case.nodes[-1].args]


def fields_of(case: TapeCase) -> Mapping[str, Any]:
    return case.nodes[-1].fields


def order_of(case: TapeCase) -> Order:
    return Order(case.dtype, case.profile)


def gradient(case: TapeCase) -> Array:
    g = the_sweep(case).slots[-1]
    assert g is not None
    return g


def expect_value(backend: Backend, case: TapeCase, value: Array) -> None:
    expect_values(backend.run(case), {len(case.nodes) - 1: np.asarray(value)})


def expect_sent(backend: Backend, case: TapeCase, *sent: Array, to: Sequence[int] | None = None) -> None:
    """The op sends exactly these, one after another, to its operands in order or to the positions `to`."""
    slots: list[Slot] = list(the_sweep(case).slots)
    for position, contribution in zip(to or range(len(sent)), sent, strict=True):
        target = case.nodes[-1].args[position]
        slots[target] = accumulate(slots[target], np.asarray(contribution))
    frozen = constants(case)
    expect_grads(backend.run(case), [None if k in frozen else slot for k, slot in enumerate(slots)])
