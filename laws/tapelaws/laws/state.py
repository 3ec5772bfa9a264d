"""Saved state: that a run goes on from it as if nothing had happened."""

from tapelaws.laws.readings import expect_after, leaving_out, readings, without_reloads
from tapelaws.laws.registry import law
from tapelaws.model.backend import Backend
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.strategies import runs


@law("state.resume", given=runs.reloaded_runs(), examples=120)
def resuming_changes_no_bit(backend: Backend, case: OptimizerCase) -> None:
    """A run whose state is saved at any points, and loaded into new objects, gives the unbroken run's
    bits."""
    unbroken, kept = without_reloads(case)
    result, expected = backend.run(case), backend.run(unbroken)
    for position, number in enumerate(kept):
        expect_after(result, number, readings(expected, position))


@law("state.snapshot", given=runs.snapshots(), examples=50)
def a_snapshot_shares_nothing(backend: Backend, case: OptimizerCase) -> None:
    """A snapshot shares no buffer: however often it is restored and stepped from, it gives the same state."""
    result, names = backend.run(case), [call.name for call in case.calls]
    taken = leaving_out(readings(result, names.index("snapshot")), "gradient", "parameter")
    for number, name in enumerate(names):
        if name == "restore":
            expect_after(result, number, taken)
