"""The main laws: whatever the tape, a backend's gradients are the chained ones."""

from tapelaws.laws.chain import by_the_chain_rule
from tapelaws.laws.expect import expect_same_bits
from tapelaws.laws.registry import law
from tapelaws.model.backend import Backend
from tapelaws.model.cases import TapeCase
from tapelaws.ops.registry import computed
from tapelaws.strategies.tapes import chains, tapes, tapes_with_slots


@law("sweep.chain_rule", given=tapes_with_slots(), examples=400)
def sweep_is_the_chain_rule(backend: Backend, case: TapeCase) -> None:
    """For any entries, starting slots and count, the sweep leaves the chained gradient at each node."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("backward.chain_rule", given=tapes(), examples=28 * len(computed()))
def backward_is_the_chain_rule(backend: Backend, case: TapeCase) -> None:
    """A backward pass from any output, newer entries or not, adds to each node the gradient chained from
    the cotangents."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("backward.deep_tape", given=chains(), examples=12)
def depth_changes_nothing(backend: Backend, case: TapeCase) -> None:
    """The chain rule holds on chains of 5,000 nodes."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))
