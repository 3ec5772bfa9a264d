"""The laws of a certificate. Each has families of cases, which are judged at every level."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tapelaws.certify import families, shard_levels, step_levels, tape_levels
from tapelaws.certify.families import StepFamily
from tapelaws.checking.graded import LEVELS, Family, GradedLaw, Judge, graded
from tapelaws.checking.subject import Subject
from tapelaws.checking.traits import Traits
from tapelaws.laws.registry import REGISTRY, matching
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.shard_cases import LAYOUTS, ShardCase
from tapelaws.ops.registry import OPS, computed

AREAS: Mapping[type | None, str] = {TapeCase: "tapes", OptimizerCase: "optimizers", ShardCase: "shards"}
_DERIVATIVES = {"jvp": "The forward-mode derivative", "hvp": "The Hessian-vector product"}
_LAWS_OF_FEATURES = {
    "scaler": (
        "optimizer.scaler",
        "A step that overflows leaves no trace, and the scale moves as it should.",
    ),
    "reload": ("optimizer.resume", "A run that is saved and loaded equals the unbroken one."),
    "snapshots": ("optimizer.snapshots", "A snapshot is not changed by later steps."),
    "routing": ("optimizer.routing", "A routed parameter fares as it would alone."),
    "schedules": (
        "optimizer.schedules",
        "Each step has its schedule's learning rate, at every boundary too.",
    ),
}


def _judges(of_kind: Any, levels: Iterable[str] = ("correct", "repeatable", "bitwise")) -> dict[str, Judge]:
    return {level: getattr(of_kind, level) for level in levels}


def _blamed_for_tape(met_in: str, traits: Traits) -> str:
    if "depth > 100" in traits:
        return "tape.depth"
    family = next((feature for feature in _DERIVATIVES if feature in traits), "op")
    laws = [f"{family}.{name}" for name in OPS if name in traits]
    if len(laws) == 1:
        return laws[0]
    return met_in if met_in in laws or not met_in.startswith("op.") else "tape.graphs"


def _blamed_for_run(met_in: str, traits: Traits) -> str:
    laws = [law for feature, (law, _) in _LAWS_OF_FEATURES.items() if feature in traits]
    laws = laws or [f"rule.{name}" for name in OPTIMIZERS if name in traits]
    return laws[0] if laws and met_in not in laws else met_in


def _of_tapes(name: str, statement: str, cases: Callable[[Subject], Iterable[Family]]) -> GradedLaw:
    return GradedLaw(name, statement, _judges(tape_levels), cases, TapeCase, _blamed_for_tape)


def _of_runs(name: str, statement: str, rules: Iterable[str], table: Sequence[StepFamily]) -> GradedLaw:
    cases = partial(families.of_steps, table, list(rules))
    return GradedLaw(name, statement, _judges(step_levels), cases, OptimizerCase, _blamed_for_run)


def _of_op(name: str) -> GradedLaw:
    statement = f"The value and the gradients of `{name}`, alone and among other nodes."
    return _of_tapes(f"op.{name}", statement, partial(families.of_op, name))


def _of_derivative(feature: str, name: str) -> GradedLaw:
    statement = f"{_DERIVATIVES[feature]} of `{name}`, along the tangents of some of its operands."
    return _of_tapes(f"{feature}.{name}", statement, partial(families.of_derivative, feature, name))


def _of_optimizer(name: str) -> GradedLaw:
    statement = f"Steps of {OPTIMIZERS[name].title}, under every option that the backend lists."
    return _of_runs(f"rule.{name}", statement, [name], families.OF_EACH_OPTIMIZER)


def _of_feature(feature: str) -> GradedLaw:
    law, statement = _LAWS_OF_FEATURES[feature]
    table = [family._replace(needs=(feature,)) for family in families.OF_FEATURES[feature]]
    return _of_runs(law, statement, OPTIMIZERS, table)


def _of_layout(layout: str) -> GradedLaw:
    statement = f"The windows of shards in the layout {layout}, across epochs and resumes."
    cases = partial(families.of_shards, layout)
    return GradedLaw(f"shards.{layout}", statement, _judges(shard_levels), cases, ShardCase)


_ORDER = _of_tapes("tape.order", "Nodes that many contributions reach.", families.of_order)
_BEYOND_ONE_OP = [
    _of_tapes("tape.graphs", "Random tapes of all the backend's ops.", families.of_graphs),
    replace(_ORDER, judges=_judges(tape_levels, LEVELS)),
    _of_tapes("tape.depth", "A chain of 5,000 additions.", families.of_depth),
]


def _by_id() -> dict[str, GradedLaw]:
    """Made when it is asked for, since a user's file may have added ops, optimizers and laws."""
    names = [op.name for op in computed()]
    derivatives = (_of_derivative(feature, name) for feature in _DERIVATIVES for name in names)
    of_tapes = (*map(_of_op, names), *derivatives, *_BEYOND_ONE_OP)
    of_runs = (*map(_of_optimizer, OPTIMIZERS), *map(_of_feature, _LAWS_OF_FEATURES))
    ours = {law.id: law for law in (*of_tapes, *of_runs, *map(_of_layout, LAYOUTS))}
    own = {law.id: graded(law, "correct") for law in REGISTRY.values() if not law.is_built_in}
    for name in own.keys() & ours.keys():
        raise InvalidArgument(f"certify already has a law {name!r}")
    return ours | own


def law_of_certify(name: str) -> GradedLaw:
    return _by_id()[name]


def area_of(name: str) -> str:
    return AREAS.get(law_of_certify(name).kind, "your laws")


def chosen(*patterns: str) -> list[GradedLaw]:
    """The laws whose ids match any of these shell patterns; all of them, if there is no pattern."""
    laws = _by_id()
    return [laws[name] for name in matching(laws, patterns)]
