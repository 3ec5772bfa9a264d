"""The scenes that each law of a certificate has for a backend, and how many cases each scene gets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from hypothesis.strategies import SearchStrategy

from tapelaws.certify.bounds.ops import EXACT_OPS
from tapelaws.certify.subject import Subject
from tapelaws.model.backend import Hello
from tapelaws.model.ops import OPS, Operands
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.strategies import scenes, shards, step_scenes
from tapelaws.strategies.numbers import CLIMATES
from tapelaws.strategies.scenes import CLOSE, CROWDED, HUDDLED, MASKED, REMOTE, ROUGH, SPREAD, WHOLE, ZEROS


class Scene(NamedTuple):
    name: str
    cases: int
    strategy: Callable[[], SearchStrategy[Any]]
    needs: tuple[str, ...] = ()
    """Ops and features."""


class StepScene(NamedTuple):
    """A scene that is played once for each rule."""

    name: str
    cases: int
    strategy: Callable[[Hello, str], SearchStrategy[OptimizerCase]]
    needs: tuple[str, ...] = ()


_EVERY_AXES = ((0,), (-2,), (2,), (0, 1), (0, 2), (-1, 0), (-2, -1))
_STRETCHING = (Operands.BROADCAST, Operands.PRODUCT, Operands.PRODUCT_TRANSPOSED)


def of_op(name: str, subject: Subject) -> Iterator[Scene]:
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
    yield Scene("far from 1", 8, partial(scenes.filled, scope, name, REMOTE))
    yield Scene("any numbers", 8, partial(scenes.alone, scope, name, CLIMATES))
    if OPS[name].operands in _STRETCHING:
        yield Scene("broadcast", 24, partial(scenes.stretched, scope, name))
    if name in ("softmax", "cross_entropy", "layer_norm", "mse_loss"):
        yield Scene("large offset", 16, partial(scenes.filled, scope, name, CROWDED))
    if name == "mse_loss":
        yield Scene("common offset", 6, partial(scenes.filled, scope, name, HUDDLED))
    if name in ("softmax", "cross_entropy"):
        yield Scene("masked", 12, partial(scenes.filled, scope, name, MASKED))
    if name in ("softmax", "cross_entropy", "max"):
        yield Scene("peak past a tile", 3, partial(scenes.peaked, scope, name, (33, 65, 257)))
        yield Scene("peak past a block", 3, partial(scenes.peaked, scope, name, scenes.LONG_EXTENTS))
        yield Scene("near ties", 4, partial(scenes.filled, scope, name, CLOSE))
    if OPS[name].operands is Operands.AXES:
        for axes in _EVERY_AXES:
            fields = {"axes": axes, "keepdims": axes[0] < 0}
            yield Scene(f"axes {axes}", 2, partial(scenes.with_fields, scope, name, fields))
    if name == "pow":
        for n in (0, 1, 2, 3):
            yield Scene(f"exponent {n}", 2, partial(scenes.with_fields, scope, name, {"exponent": n}))
    if name == "concat":
        yield Scene("many parts", 3, partial(scenes.many_parts, scope))
    if name in ("sqrt", "pow"):
        yield Scene("after a relu", 8, partial(scenes.guarded, scope, name), ("relu",))


def of_graphs(subject: Subject) -> Iterator[Scene]:
    scope = subject.scope
    exact = replace(scope, ops=tuple(op for op in scope.ops if op in EXACT_OPS))
    if scope.has("leaf") and any(OPS[op].arity for op in exact.ops):
        yield Scene("integers", 100, partial(scenes.graphs, exact, [WHOLE, WHOLE, ZEROS]))
    if scope.has("leaf") and any(OPS[op].arity for op in scope.ops):
        yield Scene("rough", 150, partial(scenes.graphs, scope, [ROUGH, ROUGH, WHOLE, SPREAD]))


def of_order(subject: Subject) -> Iterator[Scene]:
    yield Scene("fans", 40, partial(scenes.fans, subject.scope), ("leaf", "add", "mul"))


def of_depth(subject: Subject) -> Iterator[Scene]:
    yield Scene("chain", 2, partial(scenes.chains, subject.scope), ("leaf", "add"))


def of_steps(table: Sequence[StepScene], rules: Sequence[str], subject: Subject) -> Iterator[Scene]:
    for rule in rules:
        if rule in subject.hello.rules:
            for name, cases, strategy, needs in table:
                yield Scene(f"{rule}, {name}", cases, partial(strategy, subject.hello, rule), needs)


def of_shards(layout: str, subject: Subject) -> Iterator[Scene]:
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


OF_EACH_RULE: Sequence[StepScene] = [
    StepScene("any options", 12, step_scenes.any_options),
    StepScene("large eps", 3, step_scenes.large_eps),
    StepScene("slow averages", 6, step_scenes.slow_averages),
    StepScene("decay", 8, step_scenes.decayed),
    StepScene("absent gradients", 4, step_scenes.gaps),
    StepScene("zeros", 3, step_scenes.zeros),
    StepScene("many parameters", 1, step_scenes.many),
    StepScene("odd sizes", 8, step_scenes.odd_sizes),
    StepScene("steady gradient", 3, step_scenes.steady),
    StepScene("changes", 5, step_scenes.changing),
    StepScene("strided", 3, step_scenes.strided, ("strided_params",)),
]
