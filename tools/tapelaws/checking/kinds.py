"""What the runner knows of each kind of case: how to measure it, write it, shrink it and describe it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tapelaws.checking import simpler_runs, simpler_tapes, sites, variations
from tapelaws.checking.notation import Notation
from tapelaws.checking.reshaping import sources_of
from tapelaws.checking.run_notation import run_statements
from tapelaws.checking.traits import Sites
from tapelaws.formats import footprints
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.search_cases import SearchCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.model.training_cases import TrainingCase


@dataclass(frozen=True)
class Kind:
    unit: str
    """What its length counts."""
    size: Callable[[Any], tuple[int, int]]
    """Its length, and its elements or tokens."""
    cost_of_a_unit: float
    setting: Callable[[Any], str]
    statements: Callable[[Any], list[str]]
    passes: Sequence[Callable[[Any], Iterator[Case]]] = ()
    """Each gives cases that are a little simpler."""
    sites: Callable[[Any], Sites] = lambda _: {"": frozenset()}
    variations: Callable[[Any], Iterator[Case]] = lambda _: iter(())


def _assignments(settings: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items() if value is not None]


KINDS: Mapping[type, Kind] = {
    TapeCase: Kind(
        "nodes",
        lambda case: (len(case.nodes), sum(x.size for x in sources_of(case).values())),
        0.5,
        lambda case: case.dtype,
        lambda case: Notation(case).statements(),
        simpler_tapes.PASSES,
        sites.of_tape,
        variations.of_tape,
    ),
    OptimizerCase: Kind(
        "calls",
        lambda case: (len(case.calls), sum(param.size for param in case.params)),
        2,
        lambda case: case.dtype,
        run_statements,
        simpler_runs.PASSES,
        sites.of_run,
        variations.of_run,
    ),
    ShardCase: Kind(
        "batches",
        lambda case: (case.batches, footprints.given_tokens(case)),
        2,
        lambda case: case.layout,
        lambda case: _assignments(vars(case) | {"layout": None}),
        sites=sites.of_reading,
        variations=variations.of_reading,
    ),
    TrainingCase: Kind(
        "steps",
        # A transformer's layer has about 12 square matrices' worth of weights.
        lambda case: (case.steps, 12 * case.settings.layers * case.settings.width**2),
        200,
        lambda case: f"{len(case.tokens)} tokens",
        lambda case: _assignments(
            vars(case.settings) | {"steps": case.steps, "reload_after": case.reload_after}
        ),
    ),
    SearchCase: Kind(
        "trials",
        lambda case: (len(case.scores), len(case.stops)),
        200,
        lambda _: "a scripted search",
        lambda case: _assignments(vars(case)),
    ),
}


def kind_of(case: Case) -> Kind:
    return KINDS[type(case)]


def size_of(case: Case) -> tuple[int, int]:
    return kind_of(case).size(case)


def sites_of(case: Case) -> Sites:
    return kind_of(case).sites(case)


def cost(case: Case) -> float:
    """Roughly how long a law takes on `case`, in no particular unit."""
    length, elements = size_of(case)
    return 10 + kind_of(case).cost_of_a_unit * length + elements // 50
