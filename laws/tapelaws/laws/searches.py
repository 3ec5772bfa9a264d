"""The runner of searches: what a stop and a resume may change."""

from dataclasses import replace

from tapelaws.laws.expect import Violation, expect
from tapelaws.laws.registry import law
from tapelaws.model.backend import Backend
from tapelaws.model.search_cases import SearchCase
from tapelaws.search import ResumeMismatch
from tapelaws.strategies.searches import searches


@law("search.resume", given=searches(), examples=12)
def resuming_changes_nothing(backend: Backend, case: SearchCase) -> None:
    """A search that is stopped in any trials and resumed has the trials and the best of the unbroken one,
    durations aside."""
    got, unbroken = backend.run(case), backend.run(replace(case, stops=()))
    expect(got == unbroken, f"expected {unbroken}, got {got}")


@law("search.state_version", given=searches(other_version=True), examples=6)
def another_version_is_refused(backend: Backend, case: SearchCase) -> None:
    """A search whose state has another version than its searcher's is `ResumeMismatch`."""
    try:
        backend.run(case)
    except ResumeMismatch:
        return
    raise Violation(f"state version {case.versions[0]} was taken for version {case.versions[1]}")


@law("search.open_stats", given=searches(), examples=6)
def stats_pass_through(backend: Backend, case: SearchCase) -> None:
    """A trial's stats come back with every key that the searcher gave them, whatever the runner knows of
    it."""
    for trial in backend.run(case).trials:
        expect(
            trial["status"] == "error" or trial["stats"] == case.stats,
            f"expected the stats {case.stats}, got {trial['stats']}",
        )
