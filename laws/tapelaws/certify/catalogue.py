"""The laws of a certificate. Each is a set of scenes, whose cases are judged at every level."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from hypothesis.strategies import SearchStrategy

from tapelaws.certify import shard_levels, step_levels, tape_levels
from tapelaws.certify.bounds.ops import EXACT_OPS
from tapelaws.certify.judging import Verdict
from tapelaws.certify.subject import Subject
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.ops import OPS, Operands
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.rules import RULES
from tapelaws.model.shard_cases import LAYOUTS, ShardCase
from tapelaws.strategies import scenes, shards, step_scenes
from tapelaws.strategies.numbers import CLIMATES
from tapelaws.strategies.scenes import CROWDED, MASKED, ROUGH, SPREAD, WHOLE, ZEROS

Judge: TypeAlias = Callable[[Subject, Any], Verdict]


class Scene(NamedTuple):
    name: str
    cases: int
    strategy: Callable[[], SearchStrategy[Any]]
    needs: tuple[str, ...] = ()
    """Ops and features."""


@dataclass(frozen=True)
class CertifiedLaw:
    id: str
    statement: str
    area: str
    judges: Mapping[str, Judge]
    scenes: Callable[[Subject], Iterator[Scene]]
    """None, if the backend lacks what the law is about."""

    def is_about(self, case: Case) -> bool:
        """Only its kind counts: a shrunk case may have lost the very op that its law is named for."""
        return isinstance(
            case, {"tapes": TapeCase, "optimizers": OptimizerCase, "shards": ShardCase}[self.area]
        )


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
_EVERY_AXES = ((0,), (-2,), (2,), (0, 1), (0, 2), (-1, 0), (-2, -1))
_STRETCHING = (Operands.BROADCAST, Operands.PRODUCT, Operands.PRODUCT_TRANSPOSED)


def _op_scenes(name: str, subject: Subject) -> Iterator[Scene]:
    scope = subject.scope
    if not scope.has("leaf", name):
        return
    yield Scene("any shapes", 20, partial(scenes.alone, scope, name, [WHOLE, ROUGH, SPREAD]))
    yield Scene("rough", 10, partial(scenes.filled, scope, name, ROUGH))
    yield Scene("zeros and ties", 8, partial(scenes.filled, scope, name, ZEROS))
    yield Scene("wired", 8, partial(scenes.wired, scope, name), ("add", "mul", "sum"))
    yield Scene("tile edges", 4, partial(scenes.long, scope, name, scenes.TILE_EXTENTS))
    yield Scene("long", 8, partial(scenes.long, scope, name, scenes.LONG_EXTENTS))
    yield Scene("wide", 3, partial(scenes.wide, scope, name))
    yield Scene("far from 1", 8, partial(scenes.filled, scope, name, scenes.REMOTE))
    yield Scene("any numbers", 8, partial(scenes.alone, scope, name, CLIMATES))
    if OPS[name].operands in _STRETCHING:
        yield Scene("broadcast", 24, partial(scenes.stretched, scope, name))
    if name in ("softmax", "cross_entropy", "layer_norm", "mse_loss"):
        yield Scene("large offset", 16, partial(scenes.filled, scope, name, CROWDED))
    if name == "mse_loss":
        yield Scene("common offset", 6, partial(scenes.filled, scope, name, scenes.HUDDLED))
    if name in ("softmax", "cross_entropy"):
        yield Scene("masked", 12, partial(scenes.filled, scope, name, MASKED))
    if name in ("softmax", "cross_entropy", "max"):
        yield Scene("peak past a tile", 3, partial(scenes.peaked, scope, name, (33, 65, 257)))
        yield Scene("peak past a block", 3, partial(scenes.peaked, scope, name, scenes.LONG_EXTENTS))
        yield Scene("near ties", 4, partial(scenes.filled, scope, name, scenes.CLOSE))
    for axes in _EVERY_AXES if OPS[name].operands is Operands.AXES else ():
        yield Scene(
            f"axes {axes}",
            2,
            partial(scenes.with_fields, scope, name, {"axes": axes, "keepdims": axes[0] < 0}),
        )
    for exponent in (0, 1, 2, 3) if name == "pow" else ():
        yield Scene(
            f"exponent {exponent}", 2, partial(scenes.with_fields, scope, name, {"exponent": exponent})
        )
    if name == "concat":
        yield Scene("many parts", 3, partial(scenes.many_parts, scope))
    if name in ("sqrt", "pow"):
        yield Scene("after a relu", 8, partial(scenes.guarded, scope, name), ("relu",))


def _graph_scenes(subject: Subject) -> Iterator[Scene]:
    scope = subject.scope
    exact = replace(scope, ops=tuple(op for op in scope.ops if op in EXACT_OPS))
    if scope.has("leaf") and any(OPS[op].arity for op in exact.ops):
        yield Scene("integers", 100, partial(scenes.graphs, exact, [WHOLE, WHOLE, ZEROS]))
    if scope.has("leaf") and any(OPS[op].arity for op in scope.ops):
        yield Scene("rough", 150, partial(scenes.graphs, scope, [ROUGH, ROUGH, WHOLE, SPREAD]))


def _order_scenes(subject: Subject) -> Iterator[Scene]:
    yield Scene("fans", 40, partial(scenes.fans, subject.scope), ("leaf", "add", "mul"))


def _depth_scenes(subject: Subject) -> Iterator[Scene]:
    yield Scene("chain", 2, partial(scenes.chains, subject.scope), ("leaf", "add"))


def _step_scenes(table: list[tuple[Any, ...]], rules: list[str], subject: Subject) -> Iterator[Scene]:
    for rule in (rule for rule in rules if rule in subject.hello.rules):
        for name, cases, strategy, *needs in table:
            yield Scene(f"{rule}, {name}", cases, partial(strategy, subject.hello, rule), tuple(needs))


def _shard_scenes(layout: str, subject: Subject) -> Iterator[Scene]:
    def filled(
        strategy: Callable[..., SearchStrategy[ShardCase]], **given: bool
    ) -> Callable[[], SearchStrategy[Any]]:
        return lambda: strategy(layouts=[layout], **given).map(shards.without_empty_shards)

    if layout in subject.hello.layouts:
        yield Scene("once", 20, filled(shards.readings, wrap=False))
        yield Scene("wrapping", 12, filled(shards.readings, wrap=True))
        yield Scene("resumed", 24, filled(shards.reloaded_readings), ("reload",))
        yield Scene("far", 3, filled(shards.far_readings), ("seek",))
        yield Scene("resumed, then wrapping", 6, filled(shards.reloaded_before_a_wrap), ("reload",))


_OF_EACH_RULE: list[tuple[Any, ...]] = [
    ("any options", 12, step_scenes.any_options),
    ("large eps", 3, step_scenes.large_eps),
    ("slow averages", 6, step_scenes.slow_averages),
    ("decay", 8, step_scenes.decayed),
    ("absent gradients", 4, step_scenes.gaps),
    ("zeros", 3, step_scenes.zeros),
    ("many parameters", 1, step_scenes.many),
    ("odd sizes", 8, step_scenes.odd_sizes),
    ("steady gradient", 3, step_scenes.steady),
    ("changes", 5, step_scenes.changing),
    ("strided", 3, step_scenes.strided, "strided_params"),
]


def _across_rules(name: str, statement: str, *table: tuple[Any, ...]) -> CertifiedLaw:
    return CertifiedLaw(
        f"optimizer.{name}",
        statement,
        "optimizers",
        STEP_JUDGES,
        partial(_step_scenes, list(table), list(RULES)),
    )


LAWS = [
    *(
        CertifiedLaw(
            f"op.{name}",
            f"The value and the gradients of `{name}`, alone and among other nodes.",
            "tapes",
            TAPE_JUDGES,
            partial(_op_scenes, name),
        )
        for name, op in OPS.items()
        if op.arity
    ),
    CertifiedLaw(
        "tape.graphs", "Random tapes of all the backend's ops.", "tapes", TAPE_JUDGES, _graph_scenes
    ),
    CertifiedLaw(
        "tape.order",
        "Nodes that many contributions reach.",
        "tapes",
        {**TAPE_JUDGES, "ordered": tape_levels.ordered},
        _order_scenes,
    ),
    CertifiedLaw("tape.depth", "A chain of 5,000 additions.", "tapes", TAPE_JUDGES, _depth_scenes),
    *(
        CertifiedLaw(
            f"rule.{name}",
            f"Steps of {rule.title}, under every option that the backend lists.",
            "optimizers",
            STEP_JUDGES,
            partial(_step_scenes, _OF_EACH_RULE, [name]),
        )
        for name, rule in RULES.items()
    ),
    _across_rules(
        "scaler",
        "A step that overflows leaves no trace, and the scale follows its rule.",
        ("overflows", 5, step_scenes.scaled, "scaler"),
        ("with the rest", 4, step_scenes.scaled_with_the_rest, "scaler"),
    ),
    _across_rules(
        "resume",
        "A run that is saved and loaded equals the unbroken one.",
        ("reload", 8, step_scenes.reloaded, "reload"),
    ),
    _across_rules(
        "snapshots",
        "A snapshot is not changed by later steps.",
        ("restore", 2, step_scenes.restored, "snapshots"),
    ),
    _across_rules(
        "routing", "A routed parameter fares as it would alone.", ("routed", 3, step_scenes.routed, "routing")
    ),
    _across_rules(
        "schedules",
        "Each step runs at its schedule's rate, at every boundary too.",
        ("any", 3, step_scenes.any_schedule, "schedules"),
        ("short phases", 4, step_scenes.short_phases, "schedules"),
    ),
    *(
        CertifiedLaw(
            f"shards.{layout}",
            f"The windows of shards in the layout {layout}, across epochs and resumes.",
            "shards",
            SHARD_JUDGES,
            partial(_shard_scenes, layout),
        )
        for layout in LAYOUTS
    ),
]
AREAS = ("tapes", "optimizers", "shards")


def chosen(*patterns: str) -> list[CertifiedLaw]:
    """The laws whose ids match any of these shell patterns; all of them, if there is no pattern."""
    for pattern in patterns:
        if not any(fnmatchcase(law.id, pattern) for law in LAWS):
            raise InvalidArgument(no_such("law", pattern, [law.id for law in LAWS]))
    return [law for law in LAWS if any(fnmatchcase(law.id, pattern) for pattern in patterns or ["*"])]
