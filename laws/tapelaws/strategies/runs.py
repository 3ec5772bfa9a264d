"""Sequences of calls on an optimizer, for each family of laws."""

import math
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.optimizer_cases import Call, OptimizerCase, RuleSpec, Schedule
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import Slot
from tapelaws.strategies.numbers import MODERATE, rough
from tapelaws.strategies.optimizer_builder import RATES, SETTINGS, STATIC_FILTERS, OptimizerBuilder
from tapelaws.strategies.recipes import composite
from tapelaws.strategies.single_ops import LONG_EDGES, TILE_EDGES, around

LOOK = Call("zero_grad")
"""A first call that changes nothing, so that the result shows how things began."""


@composite
def runs(draw: st.DrawFn, rule: str) -> OptimizerCase:
    builder = OptimizerBuilder(draw, most=3)
    spec = builder.rule(rule, grouped=True)
    return builder.case(spec, builder.calls(spec, most=OPTIMIZERS[rule].calls_to_try))


@composite
def well_conditioned_runs(draw: st.DrawFn) -> OptimizerCase:
    """One float64 parameter, with no zeros and no settings under which a difference cancels."""
    builder = OptimizerBuilder(draw, [(rough,)], most=1)
    builder.dtype, builder.shapes = "float64", [builder.pick(((), (2,)))]
    rule = builder.pick(list(OPTIMIZERS))
    options = builder.options(rule, {**SETTINGS, "alpha": (0.5, 0.9), "eps": (0.1, 1e-3, 1e-8)})
    spec = RuleSpec(
        rule, {"lr": builder.pick(RATES), **options}, builder.pick(("torch", *OPTIMIZERS[rule].dialects))
    )
    return builder.case(spec, builder.updates(1, 9, all_present=True))


@composite
def plain_sgd(draw: st.DrawFn) -> OptimizerCase:
    builder = OptimizerBuilder(draw)
    return builder.case(RuleSpec("sgd", {"lr": builder.pick(RATES)}), builder.updates(1, 1, all_present=True))


@composite
def steady_gradients(draw: st.DrawFn) -> OptimizerCase:
    """Centered RMSprop under one gradient, for so long that its two averages meet."""
    builder = OptimizerBuilder(draw, [(rough,)], most=1)
    builder.shapes = [(builder.pick((1, 19)),)]
    options = {"lr": 1e-3, "centered": True, "alpha": builder.pick((0.5, 0.1, 0.3))}
    spec = RuleSpec("rmsprop", options, builder.pick(("torch", "optax")))
    grad = builder.tensor(builder.shapes[0]) * builder.pick((1.0, 1e3, 1e-3))
    return builder.case(spec, [Call("grads", (grad,))] * builder.pick((30, 60, 120)), inspect=False)


@composite
def at_edges(draw: st.DrawFn) -> OptimizerCase:
    """Sizes at the edges of vectors and chunks, with empty and 0-d parameters in any place."""
    builder = OptimizerBuilder(draw, fewest=0, most=2)
    for edges in (TILE_EDGES, LONG_EDGES if builder.one_in(3) else TILE_EDGES):
        builder.shapes.insert(builder.between(0, len(builder.shapes)), (builder.pick(around(edges)),))
    builder.shapes.insert(builder.between(0, len(builder.shapes)), builder.pick(((0,), ())))
    return builder.case(builder.rule(grouped=True), builder.updates(2, 2))


@composite
def steps(
    draw: st.DrawFn, *ending: Call, routed: bool = False, hold: bool = False, most: int = 4
) -> OptimizerCase:
    """Fixed rates, and nothing but steps until the `ending`."""
    builder = OptimizerBuilder(draw, fewest=min(most, 1), most=most)
    spec = builder.any_spec(scheduled=False) if routed else builder.rule(grouped=True)
    return builder.case(spec, [LOOK, *builder.updates(2), *ending], hold=hold)


@composite
def resets(draw: st.DrawFn) -> OptimizerCase:
    builder = OptimizerBuilder(draw)
    return builder.case(builder.rule(grouped=True), [*builder.updates(), Call("reset"), *builder.updates()])


@composite
def rate_changes(draw: st.DrawFn) -> OptimizerCase:
    builder = OptimizerBuilder(draw)
    spec = builder.any_spec(scheduled=False)
    return builder.case(spec, [builder.rate_call(spec) for _ in range(builder.between(1, 4))])


@composite
def clips(draw: st.DrawFn) -> OptimizerCase:
    builder = OptimizerBuilder(draw, fewest=0)
    builder.shapes += [(builder.pick(around((32, 4096))),)] * builder.one_in(4)
    max_norm = builder.pick((1.0, 0.1, 100.0, 0.0, math.inf))
    return builder.case(RuleSpec("sgd"), [Call("clip", {"grads": builder.grads(), "max_norm": max_norm})])


@composite
def routed_runs(draw: st.DrawFn) -> OptimizerCase:
    """Any tree and any calls. Its filters may send one parameter to different children in turn."""
    builder = OptimizerBuilder(draw)
    spec = builder.tree(lambda: builder.rule(grouped=builder.one_in(3), scheduled=True, size=0))
    return builder.case(spec, [LOOK, *builder.calls(spec, most=5)])


@composite
def routed_sgd(draw: st.DrawFn) -> OptimizerCase:
    """A tree of plain SGD, each at a rate of its own, which shows where each gradient went."""
    builder = OptimizerBuilder(draw, [MODERATE])
    rates = (float(n) for n in range(1, 100))
    return builder.case(
        builder.tree(lambda: RuleSpec("sgd", {"lr": next(rates)})), [LOOK, *builder.updates()]
    )


@composite
def routed_for_good(draw: st.DrawFn, reinitialised: bool = False) -> OptimizerCase:
    """A tree whose filters always send a parameter to the same child."""
    builder = OptimizerBuilder(draw)
    spec = builder.tree(lambda: builder.rule(scheduled=True), STATIC_FILTERS)
    ending = Call("init", tuple(k for k in range(len(builder.shapes)) if not builder.one_in(4)))
    rates = [Call(builder.pick(("set_lr", "scale_lr")), 0.25)] * builder.one_in(2)
    return builder.case(spec, [*builder.updates(), *rates, *builder.updates(), *[ending] * reinitialised])


@composite
def schedules(draw: st.DrawFn) -> OptimizerCase:
    """No parameters, and steps from 0 to past the end of every phase."""
    builder = OptimizerBuilder(draw, fewest=0, most=0)
    return builder.case(RuleSpec("sgd", {"lr": builder.schedule()}), [Call("grads", ())] * 18)


@composite
def scheduled_runs(draw: st.DrawFn, preflights: bool = False) -> OptimizerCase:
    """One optimizer whose rates come from a table, on its own or in every place of a tree."""
    builder = OptimizerBuilder(draw, most=2)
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


@composite
def plateaus(draw: st.DrawFn) -> OptimizerCase:
    builder = OptimizerBuilder(draw, fewest=0, most=0)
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


@composite
def scaled_runs(draw: st.DrawFn) -> OptimizerCase:
    """Any step may overflow, the very first included."""
    builder = OptimizerBuilder(draw, [MODERATE], most=3)
    calls = [Call("grads", _maybe_overflowed(builder)) for _ in range(builder.between(1, 7))]
    return builder.case(builder.any_spec(), [LOOK, *calls], scaler=builder.scaler())


@composite
def reloaded_runs(draw: st.DrawFn) -> OptimizerCase:
    """Any optimizer, with or without a scaler, saved and loaded at one or more points."""
    builder = OptimizerBuilder(draw, [MODERATE], most=3)
    spec, scaler = builder.any_spec(), builder.scaler() if builder.one_in(3) else None
    calls = builder.calls(spec, most=5)
    if scaler:
        calls += [Call("grads", _maybe_overflowed(builder)) for _ in range(2)]
    for _ in range(builder.between(1, 3)):
        calls.insert(builder.between(0, len(calls)), Call("reload"))
    return builder.case(spec, [*calls, *builder.updates()], scaler=scaler)


@composite
def snapshots(draw: st.DrawFn) -> OptimizerCase:
    """A snapshot, and then twice over: more steps, and a return to it."""
    builder = OptimizerBuilder(draw, [MODERATE], most=3)
    returns = [call for _ in range(2) for call in (*builder.updates(1, 2), Call("restore", "whole"))]
    return builder.case(builder.any_spec(), [*builder.updates(1, 2), Call("snapshot"), *returns])


def applied(case: OptimizerCase) -> OptimizerCase:
    """The same run, with each step's gradients handed to `apply_gradients`."""
    return replace(
        case, calls=tuple(Call("apply", c.argument) if c.name == "grads" else c for c in case.calls)
    )
