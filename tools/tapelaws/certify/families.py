"""The families of cases that each law of a certificate has for a backend, and how many cases each gets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from math import copysign
from typing import Any, NamedTuple

from hypothesis.strategies import SearchStrategy

from tapelaws.certify.precisions import in_each_precision, scopes_of
from tapelaws.checking.graded import SIZES, Family
from tapelaws.checking.subject import Subject
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.ops.registry import OPS
from tapelaws.strategies import covering, directions, numbers, shards, step_samples, tape_samples
from tapelaws.strategies.covering.placements import Placements
from tapelaws.strategies.covering.scenes import InForwardMode, Scene, ToSecondOrder
from tapelaws.strategies.numbers import DISTRIBUTIONS, EXACT, ROUGH, SPREAD, ZEROS
from tapelaws.strategies.recipes import mapped
from tapelaws.strategies.scope import Scope


class StepFamily(NamedTuple):
    """There is one such family for each optimizer."""

    name: str
    cases: int
    strategy: Callable[[Hello, Scope, str], SearchStrategy[OptimizerCase]]
    needs: tuple[str, ...] = ()
    milder: Callable[[Hello, Scope, str], SearchStrategy[OptimizerCase]] | None = None
    suits: Callable[[Sequence[str], Scope], bool] = lambda options, scope: True
    """From the options that the rule lists."""


# As a power of the dtype's largest number, and whether all are negative. Up to 0.45, a square still fits.
_MAGNITUDES = {
    "large": (0.45, False),
    "huge": (0.9, False),
    "huge and negative": (0.9, True),
    "small": (-0.45, False),
    "tiny": (-0.9, False),
}
_SCENES: Mapping[str, tuple[Any, ...]] = {"jvp": (InForwardMode,), "hvp": (ToSecondOrder, "mul")}
_placements = lru_cache(maxsize=4)(Placements)


@in_each_precision
def of_op(name: str, subject: Subject, scope: Scope) -> Iterator[Family]:
    """The slow ones come last, so that a fault is first met in a small case. But a sum that is kept in 16
    bits is plainest where it stalls."""
    if scope.has("leaf", name):
        topics = covering.topics_in(scope.dtypes[0]) if scope.is_half else covering.TOPICS
        every = (*_by_design(topics, name, subject, scope), *_at_random(name, scope))
        yield from sorted(every, key=lambda one: (SIZES.index(one.size), one.topic != covering.LONG_SUMS))


def _by_design(
    topics: Mapping[str, covering.Topic],
    name: str,
    subject: Subject,
    scope: Scope,
    scene: type[Scene] = Scene,
    *needs: str,
) -> Iterator[Family]:
    op = OPS[name]
    # They take long to find, so the dtypes share them.
    placements = _placements(op, scope if "dtype" in op.fields else scopes_of(subject)[0])
    scopes = {dtype: replace(scope, dtypes=(dtype,)) for dtype in scope.dtypes}
    for title, topic in topics.items():
        for one in topic.situations(placements):
            strategies = {dtype: partial(one.strategy, op, own, scene) for dtype, own in scopes.items()}
            family = partial(Family, cases=1, needs=one.needs + needs, topic=title, size=one.size)
            dtypes = "widest" if one.needs_the_widest else topic.dtypes
            if dtypes == "each" and not scope.is_half:
                yield from (family(f"{one.name}, {dtype}", strategy=own) for dtype, own in strategies.items())
            else:
                first, *wider = [*strategies.values()][-1 if dtypes == "widest" else 0 :]
                yield family(one.name, strategy=first, milder=wider[-1] if wider else None)


def _of_style(scope: Scope, name: str, style: numbers.Style) -> Callable[[], SearchStrategy[Any]]:
    return partial(tape_samples.of_style, scope, name, style)


def _at_random(name: str, scope: Scope) -> Iterator[Family]:
    op, of_style = OPS[name], partial(_of_style, scope, name)
    # Far from 1, a coarser bound may tell nothing, as that of `sin` under `wgsl`.
    ordinary = of_style(numbers.rough) if scope.is_half or scope.arithmetic != "ieee" else None
    yield Family("any shapes", 20, partial(tape_samples.alone, scope, name, [EXACT, ROUGH, SPREAD]))
    yield Family("rough", 10, partial(tape_samples.filled, scope, name, ROUGH))
    yield Family("zeros and ties", 8, partial(tape_samples.filled, scope, name, ZEROS))
    yield Family("wide", 3, partial(tape_samples.wide, scope, name))
    yield Family(
        "far from 1", 8, partial(tape_samples.filled, scope, name, (numbers.remote,)), milder=ordinary
    )
    yield Family("any numbers", 8, partial(tape_samples.alone, scope, name, DISTRIBUTIONS))
    if op.samples.group in ("elements", "losses"):
        yield Family("saturated", 6, partial(tape_samples.filled, scope, name, (numbers.saturating,)))
    if op.has_own_bound and op.samples.group == "elements":
        yield Family(
            "every magnitude",
            8,
            partial(tape_samples.every_magnitude, scope, name),
            milder=ordinary,
        )
    elif op.has_own_bound:
        for size, (share, negative) in _MAGNITUDES.items():
            usual, milder = (
                partial(numbers.of_magnitude, x, negative) for x in (share, copysign(0.3, share))
            )
            yield Family(size, 2, of_style(usual), milder=of_style(milder))
    for source in scope.casts if "dtype" in op.fields and scope.is_half else ():
        into = replace(scope, dtypes=(source,), casts=scope.dtypes)
        yield Family(f"from {source}", 16, partial(tape_samples.filled, into, name, SPREAD))
    yield from (family for hazard, family in _by_hazard(scope, name) if hazard in op.samples.hazards)


def _by_hazard(scope: Scope, name: str) -> Iterator[tuple[str, Family]]:
    def filled(style: numbers.Style) -> Callable[[], SearchStrategy[Any]]:
        return partial(tape_samples.filled, scope, name, (style,))

    peaked, off_centre = partial(tape_samples.peaked, scope, name), _of_style(scope, name, numbers.off_centre)
    yield "offsets", Family("large offset", 16, filled(numbers.crowded), milder=filled(numbers.displaced))
    yield "common offset", Family("common offset", 6, filled(numbers.huddled))
    yield "variance", Family("large mean", 8, off_centre)
    yield "variance", Family("very large mean", 2, _of_style(scope, name, numbers.huddled), milder=off_centre)
    yield "peaks", Family("peak past a tile", 3, partial(peaked, (33, 65, 257)))
    yield "peaks", Family("peak past a block", 3, partial(peaked, (1025, 2051, 4099)))
    yield "peaks", Family("near ties", 4, filled(numbers.close))
    yield "ties", Family("ties", 4, filled(numbers.close))
    yield "many parts", Family("many parts", 3, partial(tape_samples.many_parts, scope, name))
    yield "zeros", Family("after a relu", 8, partial(tape_samples.guarded, scope, name), ("relu",))


@in_each_precision
def of_derivative(feature: str, name: str, subject: Subject, scope: Scope) -> Iterator[Family]:
    """In few bits, the worst case of a long formula's derivative is often as large as the derivative."""
    is_in_tf32 = (
        bool(OPS[name].samples.spanning) and scope.dtypes == ("float32",) and scope.is_coarse("float32")
    )
    for family in _of_derivative(feature, name, subject, scope):
        yield family._replace(is_beyond_the_bounds=scope.is_half or is_in_tf32)


def _of_derivative(feature: str, name: str, subject: Subject, scope: Scope) -> Iterator[Family]:
    if scope.has("leaf", name, feature):
        yield from _by_design(covering.TOPICS_OF_DERIVATIVES, name, subject, scope, *_SCENES[feature])
        yield Family("alone", 6, partial(directions.of_one_op, scope, name, feature, squared=False))
        yield Family(
            "squared", 3, partial(directions.of_one_op, scope, name, feature, squared=True), ("mul",)
        )


@in_each_precision
def of_graphs(subject: Subject, scope: Scope) -> Iterator[Family]:
    exact = replace(scope, ops=tuple(op for op in scope.ops if OPS[op].exact or not OPS[op].arity))
    if scope.has("leaf") and any(OPS[op].arity for op in exact.ops):
        yield Family("integers", 100, partial(tape_samples.graphs, exact, [EXACT, EXACT, ZEROS]))
    if scope.has("leaf") and any(OPS[op].arity for op in scope.ops):
        yield Family("rough", 150, partial(tape_samples.graphs, scope, [ROUGH, ROUGH, EXACT, SPREAD]))


@in_each_precision
def of_order(subject: Subject, scope: Scope) -> Iterator[Family]:
    yield Family("fans", 40, partial(tape_samples.fans, scope), ("leaf", "add", "mul"))


@in_each_precision
def of_depth(subject: Subject, scope: Scope) -> Iterator[Family]:
    yield Family("chain", 2, partial(tape_samples.chains, scope), ("leaf", "add"))


@in_each_precision
def of_steps(
    table: Sequence[StepFamily], rules: Sequence[str], subject: Subject, scope: Scope
) -> Iterator[Family]:
    for rule in rules:
        if rule in subject.hello().rules:
            given = (subject.hello(), scope, rule)
            for name, cases, strategy, needs, milder, suits in table:
                gentler = milder and partial(milder, *given)
                if suits(subject.hello().rules[rule], scope):
                    yield Family(f"{rule}, {name}", cases, partial(strategy, *given), needs, gentler)


def of_shards(layout: str, subject: Subject) -> Iterator[Family]:
    def filled(strategy: Callable[..., Any], **given: bool) -> Callable[[], SearchStrategy[Any]]:
        return lambda: mapped(strategy(layouts=[layout], **given), shards.without_empty_shards)

    if layout in subject.hello().layouts:
        yield Family("once", 20, filled(shards.readings, wrap=False))
        yield Family("wrapping", 12, filled(shards.readings, wrap=True))
        yield Family("resumed", 24, filled(shards.reloaded_readings), ("reload",))
        yield Family("far", 3, filled(shards.far_readings), ("seek",))
        yield Family("resumed, then wrapping", 6, filled(shards.reloaded_before_a_wrap), ("reload",))


def _has_enough_bits(options: Sequence[str], scope: Scope) -> bool:
    """In 16 bits a tiny step is lost in its parameter, and the errors of many steps add up to everything."""
    return not scope.is_half


OF_EACH_OPTIMIZER: Sequence[StepFamily] = [
    StepFamily("any options", 12, step_samples.any_options),
    StepFamily("large eps", 3, step_samples.large_eps),
    StepFamily("slow averages", 6, step_samples.slow_averages),
    StepFamily("decay", 8, step_samples.decayed),
    StepFamily("absent gradients", 4, step_samples.gaps),
    StepFamily("zeros", 3, step_samples.zeros),
    StepFamily("turning", 6, step_samples.turning),
    StepFamily("small gradients", 6, step_samples.small_gradients, suits=_has_enough_bits),
    StepFamily("long run", 1, step_samples.long_run, suits=_has_enough_bits),
    StepFamily("iterations", 2, step_samples.iterated, suits=lambda options, _: "ns_steps" in options),
    StepFamily("many parameters", 1, step_samples.many),
    StepFamily("odd sizes", 8, step_samples.odd_sizes),
    StepFamily("steady gradient", 3, step_samples.steady, milder=step_samples.briefly_steady),
    StepFamily("changes", 5, step_samples.changing),
    StepFamily("strided", 3, step_samples.strided, ("strided_params",)),
    StepFamily("transposed", 2, step_samples.transposed, ("strided_params",)),
]
OF_FEATURES = {
    "scaler": [
        StepFamily("overflows", 5, step_samples.scaled),
        StepFamily("with the rest", 4, step_samples.scaled_with_the_rest),
    ],
    "reload": [StepFamily("reload", 8, step_samples.reloaded)],
    "snapshots": [StepFamily("restore", 2, step_samples.restored)],
    "routing": [StepFamily("routed", 3, step_samples.routed)],
    "schedules": [
        StepFamily("any", 3, step_samples.any_schedule),
        StepFamily("short phases", 4, step_samples.short_phases),
    ],
}
