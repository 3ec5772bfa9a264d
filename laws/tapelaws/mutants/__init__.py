"""The reference with one fault each. They show that every law can fail. Importing a family registers it."""

from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.mutants import (  # noqa: F401
    cells,
    formulas,
    movement,
    optimizers,
    refusals,
    roundings,
    routing,
    rows,
    rules,
    scaling,
    shards,
    slots,
    sweeps,
    training,
)
from tapelaws.mutants.registry import MUTANTS, Mutant


def mutant_named(name: str) -> Mutant:
    if name not in MUTANTS:
        raise InvalidArgument(no_such("mutant", name, MUTANTS))
    return MUTANTS[name]
