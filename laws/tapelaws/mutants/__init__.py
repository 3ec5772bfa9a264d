"""The reference with one fault each. They show that every law can fail. Importing a family registers it."""

from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.mutants import (  # noqa: F401
    cells,
    formulas,
    movement,
    optimizers,
    rare,
    refusals,
    roundings,
    routing,
    rows,
    rules,
    scaling,
    searches,
    shards,
    slots,
    sweeps,
    training,
)
from tapelaws.mutants.known import PLANTED
from tapelaws.mutants.registry import MUTANTS


def mutant_backend(name: str) -> Backend:
    if name not in MUTANTS and name not in PLANTED:
        raise InvalidArgument(no_such("mutant", name, [*MUTANTS, *PLANTED]))
    return (MUTANTS.get(name) or PLANTED[name]).backend
