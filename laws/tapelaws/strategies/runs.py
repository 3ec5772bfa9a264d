"""Sequences of calls on an optimizer, for each family of laws."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.optimizer_cases import Call, OptimizerCase, RuleSpec, Schedule
from tapelaws.model.optimizers import BUILT_IN, OPTIMIZERS
from tapelaws.model.tensors import Slot
from tapelaws.strategies.numbers import MODERATE, rough
from tapelaws.strategies.optimizer_builder import RATES, SOUND, STATIC_FILTERS, OptimizerBuilder
from tapelaws.strategies.recipes import composite, drawn_with, mapped
from tapelaws.strategies.single_ops import LONG_EDGES, TILE_EDGES, around

LOOK = Call("zero_grad")
"""A first call that changes nothing, so that the result shows how things began."""


@drawn_with(OptimizerBuilder, most=3)
def runs(builder: OptimizerBuilder, rule: str) -> OptimizerCase:
    spec = builder.rule(rule, grouped=True)
    return builder.case(spec, builder.calls(spec, most=OPTIMIZERS[rule].calls_to_try))


@drawn_with(OptimizerBuilder, [(rough,)], most=1)
def well_conditioned_runs(builder: OptimizerBuilder) -> OptimizerCase:
    """One float64 parameter, with no zeros and no settings under which a difference cancels."""
    record = OPTIMIZERS[builder.pick(BUILT_IN)]
    shapes = ((), (2,)) if record.is_elementwise else record.shapes_to_try
    builder.dtype, builder.shapes = "float64", [builder.pick(shapes)]
    options = {"lr": builder.pick(RATES), **builder.options(record.name, SOUND)}
    if options.get("centered") and options.get("bias_correction"):  # Or the first variance is zero.
        options["initial_scale"] = 1.0
    spec = builder.for_its_shapes(RuleSpec(record.name, options, builder.pick(("torch", *record.dialects))))
    return builder.case(spec, builder.updates(1, 9, all_present=True))


@drawn_with(OptimizerBuilder)
def plain_sgd(builder: OptimizerBuilder) -> OptimizerCase:
    return builder.case(RuleSpec("sgd", {"lr": builder.pick(RATES)}), builder.updates(1, 1, all_present=True))


@drawn_with(OptimizerBuilder, [(rough,)], most=1)
def steady_gradients(builder: OptimizerBuilder) -> OptimizerCase:
    """Centered RMSprop under one gradient, for so long that its two averages meet."""
    builder.shapes = [(builder.pick((1, 19)),)]
    options = {"lr": 1e-3, "centered": True, "alpha": builder.pick((0.5, 0.1, 0.3))}
    spec = RuleSpec("rmsprop", options, builder.pick(("torch", "optax")))
    grad = builder.tensor(builder.shapes[0]) * builder.pick((1.0, 1e3, 1e-3))
    return builder.case(spec, [Call("grads", (grad,))] * builder.pick((30, 60, 120)), inspect=False)


@drawn_with(OptimizerBuilder, fewest=0, most=2)
def at_edges(builder: OptimizerBuilder) -> OptimizerCase:
    """Sizes at the edges of vectors and chunks, with empty and 0-d parameters in any place."""
    for edges in (TILE_EDGES, LONG_EDGES if builder.one_in(3) else TILE_EDGES):
        builder.shapes.insert(builder.between(0, len(builder.shapes)), (builder.pick(around(edges)),))
    builder.shapes.insert(builder.between(0, len(builder.shapes)), builder.pick(((0,), ())))
    return builder.case(builder.rule(grouped=True), builder.updates(2, 2))


@drawn_with(OptimizerBuilder, [(rough,), MODERATE], fewest=0, most=0)
def matrices_at_edges(builder: OptimizerBuilder) -> OptimizerCase:
    """One matrix, with a side at the edge of a vector, a tile or a band."""
    sides = [builder.pick(around((8, 32, 96))), builder.pick((2, 17, 97, 101))]
    builder.shapes = [tuple(builder.shuffled(sides))]
    spec = builder.rule(builder.pick([name for name in BUILT_IN if not OPTIMIZERS[name].is_elementwise]))
    if "ns_steps" in OPTIMIZERS[spec.rule].defaults:  # The reference is slow at these sizes.
        spec = replace(spec, options={**spec.options, "ns_steps": 1})
    return builder.case(spec, builder.updates(1, 1, all_present=True))


def counting(case: OptimizerCase, shared: bool) -> OptimizerCase:
    """The same run of one optimizer, with or without one step count for all its parameters."""
    assert isinstance(case.spec, RuleSpec)
    if "shared_step_count" not in OPTIMIZERS[case.spec.rule].defaults:
        return case
    return replace(case, spec=replace(case.spec, options={**case.spec.options, "shared_step_count": shared}))


def with_own_counts() -> st.SearchStrategy[OptimizerCase]:
    return mapped(steps(), partial(counting, shared=False))


@drawn_with(OptimizerBuilder, fewest=2)
def with_a_shared_count(builder: OptimizerBuilder) -> OptimizerCase:
    spec = builder.rule(
        builder.pick([name for name in BUILT_IN if OPTIMIZERS[name].counts_steps is True]), grouped=True
    )
    return counting(builder.case(spec, [LOOK, *builder.updates(2)]), shared=True)


@composite
def steps(
    draw: st.DrawFn, *ending: Call, routed: bool = False, hold: bool = False, most: int = 4
) -> OptimizerCase:
    """Fixed learning rates, and nothing but steps until the `ending`."""
    builder = OptimizerBuilder(draw, fewest=min(most, 1), most=most)
    spec = builder.any_spec(scheduled=False) if routed else builder.rule(grouped=True)
    return builder.case(spec, [LOOK, *builder.updates(2), *ending], hold=hold)


@drawn_with(OptimizerBuilder)
def resets(builder: OptimizerBuilder) -> OptimizerCase:
    return builder.case(builder.rule(grouped=True), [*builder.updates(), Call("reset"), *builder.updates()])


@drawn_with(OptimizerBuilder)
def rate_changes(builder: OptimizerBuilder) -> OptimizerCase:
    spec = builder.any_spec(scheduled=False)
    return builder.case(spec, [builder.rate_call(spec) for _ in range(builder.between(1, 4))])


@drawn_with(OptimizerBuilder, fewest=0)
def clips(builder: OptimizerBuilder) -> OptimizerCase:
    builder.shapes += [(builder.pick(around((32, 4096))),)] * builder.one_in(4)
    max_norm = builder.pick((1.0, 0.1, 100.0, 0.0, math.inf))
    return builder.case(RuleSpec("sgd"), [Call("clip", {"grads": builder.grads(), "max_norm": max_norm})])


@drawn_with(OptimizerBuilder)
def routed_runs(builder: OptimizerBuilder) -> OptimizerCase:
    """Any tree and any calls. Its filters may send one parameter to different children in turn."""
    spec = builder.tree(lambda: builder.rule(grouped=builder.one_in(3), scheduled=True, size=0))
    return builder.case(spec, [LOOK, *builder.calls(spec, most=5)])


@drawn_with(OptimizerBuilder, [MODERATE])
def routed_sgd(builder: OptimizerBuilder) -> OptimizerCase:
    """A tree of plain SGD, each at a learning rate of its own, which shows where each gradient went."""
    rates = (float(n) for n in range(1, 100))
    return builder.case(
        builder.tree(lambda: RuleSpec("sgd", {"lr": next(rates)})), [LOOK, *builder.updates()]
    )


@drawn_with(OptimizerBuilder)
def routed_for_good(builder: OptimizerBuilder, reinitialised: bool = False) -> OptimizerCase:
    """A tree whose filters always send a parameter to the same child."""
    spec = builder.tree(lambda: builder.rule(scheduled=True), STATIC_FILTERS)
    ending = Call("init", tuple(k for k in range(len(builder.shapes)) if not builder.one_in(4)))
    rates = [Call(builder.pick(("set_lr", "scale_lr")), 0.25)] * builder.one_in(2)
    return builder.case(spec, [*builder.updates(), *rates, *builder.updates(), *[ending] * reinitialised])


@drawn_with(OptimizerBuilder, fewest=0, most=0)
def schedules(builder: OptimizerBuilder) -> OptimizerCase:
    """No parameters, and steps from 0 to past the end of every phase."""
    return builder.case(RuleSpec("sgd", {"lr": builder.schedule()}), [Call("grads", ())] * 18)


@drawn_with(OptimizerBuilder, most=2)
def scheduled_runs(builder: OptimizerBuilder, preflights: bool = False) -> OptimizerCase:
    """One optimizer whose learning rates come from a table, on its own or in every place of a tree."""
    table = Schedule("table", {"rates": tuple(builder.pick(RATES) for _ in range(8))})
    rule = builder.rule()
    rule = replace(rule, options={**rule.options, "lr": table})
    calls = builder.updates(2, 6)
    if not preflights:
        return builder.case(rule, calls)
    spec = rule if builder.one_in(3, shrinks_to=True) else builder.tree(lambda: rule)
    mixed = [LOOK]
    for step in calls:
        mixed += [Call("preflight")] * builder.between(0, 2) + [step]
    return builder.case(spec, mixed)


@drawn_with(OptimizerBuilder, fewest=0, most=0)
def plateaus(builder: OptimizerBuilder) -> OptimizerCase:
    plateau = {"lr": 1.0, "patience": builder.between(0, 3), "factor": builder.pick((0.5, 0.1))}
    plateau["min_lr"] = builder.pick((0.0, 0.2))
    metrics = [builder.pick((3.0, 2.0, 2.0, 1.0, math.nan, math.inf)) for _ in range(builder.between(1, 10))]
    return builder.case(RuleSpec("sgd"), [Call("observe", metric) for metric in metrics], plateau=plateau)


def _maybe_overflowed(builder: OptimizerBuilder) -> tuple[Slot, ...]:
    grads = builder.grads()
    if builder.one_in(3) and (filled := [grad for grad in grads if grad is not None and grad.size]):
        grad = builder.pick(filled)
        overflow = builder.pick((np.inf, -np.inf, np.nan, np.finfo(grad.dtype).max))
        grad.flat[builder.between(0, grad.size - 1)] = overflow
    return grads


@drawn_with(OptimizerBuilder, [MODERATE], most=3)
def scaled_runs(builder: OptimizerBuilder) -> OptimizerCase:
    """Any step may overflow, the very first included."""
    calls = [Call("grads", _maybe_overflowed(builder)) for _ in range(builder.between(1, 7))]
    return builder.case(builder.any_spec(), [LOOK, *calls], scaler=builder.scaler())


@drawn_with(OptimizerBuilder, [MODERATE], most=3)
def reloaded_runs(builder: OptimizerBuilder) -> OptimizerCase:
    """Any optimizer, with or without a scaler, saved and loaded at one or more points."""
    spec, scaler = builder.any_spec(), builder.scaler() if builder.one_in(3) else None
    calls = builder.calls(spec, most=5)
    if scaler:
        calls += [Call("grads", _maybe_overflowed(builder)) for _ in range(2)]
    for _ in range(builder.between(1, 3)):
        calls.insert(builder.between(0, len(calls)), Call("reload"))
    return builder.case(spec, [*calls, *builder.updates()], scaler=scaler)


@drawn_with(OptimizerBuilder, [MODERATE], most=3)
def snapshots(builder: OptimizerBuilder) -> OptimizerCase:
    """A snapshot, and then twice over: more steps, and a return to it."""
    returns = [call for _ in range(2) for call in (*builder.updates(1, 2), Call("restore", "whole"))]
    return builder.case(builder.any_spec(), [*builder.updates(1, 2), Call("snapshot"), *returns])


def applied(case: OptimizerCase) -> OptimizerCase:
    """The same run, with each step's gradients handed to `apply_gradients`."""
    return replace(
        case, calls=tuple(Call("apply", c.argument) if c.name == "grads" else c for c in case.calls)
    )
