"""The laws of a certificate. Each is a set of scenes, whose cases are judged at every level."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from tapelaws.certify import scene_lists, shard_levels, step_levels, tape_levels
from tapelaws.certify.judging import Verdict
from tapelaws.certify.scene_lists import Scene, StepScene
from tapelaws.certify.subject import Subject
from tapelaws.laws.registry import matching
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.ops import OPS
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.rules import RULES
from tapelaws.model.shard_cases import LAYOUTS, ShardCase
from tapelaws.strategies import step_scenes

Judge: TypeAlias = Callable[[Subject, Any], Verdict]
AREAS = {"tapes": TapeCase, "optimizers": OptimizerCase, "shards": ShardCase}


@dataclass(frozen=True)
class CertifiedLaw:
    id: str
    statement: str
    area: str
    judges: Mapping[str, Judge]
    scenes: Callable[[Subject], Iterator[Scene]]
    """There are none if the backend lacks what the law is about."""

    def is_about(self, case: Case) -> bool:
        """Only its kind counts: a shrunk case may have lost the very op that its law is named for."""
        if isinstance(case, ShardCase) and isinstance(case.source, str):
            return False  # The judges need the tokens themselves.
        return isinstance(case, AREAS[self.area])


TAPE_JUDGES: Mapping[str, Judge] = {
    "correct": tape_levels.correct,
    "repeatable": tape_levels.repeatable,
    "bitwise": tape_levels.bitwise,
}
STEP_JUDGES: Mapping[str, Judge] = {
    "correct": step_levels.correct,
    "repeatable": step_levels.repeatable,
    "bitwise": step_levels.bitwise,
}
SHARD_JUDGES: Mapping[str, Judge] = {
    "correct": shard_levels.correct,
    "repeatable": shard_levels.repeatable,
    "bitwise": shard_levels.correct,
}


def _across_rules(name: str, statement: str, *table: StepScene) -> CertifiedLaw:
    scenes = partial(scene_lists.of_steps, table, list(RULES))
    return CertifiedLaw(f"optimizer.{name}", statement, "optimizers", STEP_JUDGES, scenes)


LAWS = [
    *(
        CertifiedLaw(
            f"op.{name}",
            f"The value and the gradients of `{name}`, alone and among other nodes.",
            "tapes",
            TAPE_JUDGES,
            partial(scene_lists.of_op, name),
        )
        for name, op in OPS.items()
        if op.arity
    ),
    CertifiedLaw(
        "tape.graphs", "Random tapes of all the backend's ops.", "tapes", TAPE_JUDGES, scene_lists.of_graphs
    ),
    CertifiedLaw(
        "tape.order",
        "Nodes that many contributions reach.",
        "tapes",
        {**TAPE_JUDGES, "ordered": tape_levels.ordered},
        scene_lists.of_order,
    ),
    CertifiedLaw("tape.depth", "A chain of 5,000 additions.", "tapes", TAPE_JUDGES, scene_lists.of_depth),
    *(
        CertifiedLaw(
            f"rule.{name}",
            f"Steps of {rule.title}, under every option that the backend lists.",
            "optimizers",
            STEP_JUDGES,
            partial(scene_lists.of_steps, scene_lists.OF_EACH_RULE, [name]),
        )
        for name, rule in RULES.items()
    ),
    _across_rules(
        "scaler",
        "A step that overflows leaves no trace, and the scale follows its rule.",
        StepScene("overflows", 5, step_scenes.scaled, ("scaler",)),
        StepScene("with the rest", 4, step_scenes.scaled_with_the_rest, ("scaler",)),
    ),
    _across_rules(
        "resume",
        "A run that is saved and loaded equals the unbroken one.",
        StepScene("reload", 8, step_scenes.reloaded, ("reload",)),
    ),
    _across_rules(
        "snapshots",
        "A snapshot is not changed by later steps.",
        StepScene("restore", 2, step_scenes.restored, ("snapshots",)),
    ),
    _across_rules(
        "routing",
        "A routed parameter fares as it would alone.",
        StepScene("routed", 3, step_scenes.routed, ("routing",)),
    ),
    _across_rules(
        "schedules",
        "Each step runs at its schedule's rate, at every boundary too.",
        StepScene("any", 3, step_scenes.any_schedule, ("schedules",)),
        StepScene("short phases", 4, step_scenes.short_phases, ("schedules",)),
    ),
    *(
        CertifiedLaw(
            f"shards.{layout}",
            f"The windows of shards in the layout {layout}, across epochs and resumes.",
            "shards",
            SHARD_JUDGES,
            partial(scene_lists.of_shards, layout),
        )
        for layout in LAYOUTS
    ),
]


def chosen(*patterns: str) -> list[CertifiedLaw]:
    """The laws whose ids match any of these shell patterns; all of them, if there is no pattern."""
    by_id = {law.id: law for law in LAWS}
    return [by_id[name] for name in matching(by_id, patterns)]
