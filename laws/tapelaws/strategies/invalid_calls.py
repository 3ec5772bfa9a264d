"""Valid runs of an optimizer, in which one call that may be refused is tried between steps."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, nan

import numpy as np

from tapelaws.model.optimizer_cases import Call, Filter, OptimizerCase, RoutedSpec, RuleSpec, Schedule, Spec
from tapelaws.strategies.numbers import MODERATE
from tapelaws.strategies.optimizer_builder import OptimizerBuilder, group_rates
from tapelaws.strategies.recipes import drawn_with

EDGE_RATES = (-1.0, 0.0, -0.0, 0.01, -5e-324, -(2.0**-149), -0.25, -3.4e38, -inf, inf, nan, 1e300)


@drawn_with(OptimizerBuilder, [MODERATE], most=3)
def trying(builder: OptimizerBuilder, doubtful: Callable[[OptimizerBuilder, Spec], Call]) -> OptimizerCase:
    spec = builder.any_spec()
    before = [Call("snapshot"), *builder.updates(1, 2), builder.rate_call(spec)]
    return builder.case(spec, [*before, Call("try", doubtful(builder, spec)), *builder.updates(1, 2)])


def edge_rate(builder: OptimizerBuilder, spec: Spec) -> Call:
    rate = builder.pick(EDGE_RATES)
    return Call("set_group_lr", {"group": 0, "lr": rate}) if builder.one_in(3) else Call("set_lr", rate)


def missing_group(builder: OptimizerBuilder, spec: Spec) -> Call:
    count = len(group_rates(spec))
    return Call("set_group_lr", {"group": builder.pick((count, -1, count + 1, 2**32)), "lr": 0.125})


def repeated_parameter(builder: OptimizerBuilder, spec: Spec) -> Call:
    return Call("init", (*range(len(builder.shapes)), builder.between(0, len(builder.shapes) - 1)))


def computed_parameter(builder: OptimizerBuilder, spec: Spec) -> Call:
    return Call("init", (*range(builder.between(0, len(builder.shapes))), None))


def stray_gradient(builder: OptimizerBuilder, spec: Spec) -> Call:
    return Call("apply", (*builder.grads(), builder.tensor(())))


def misshapen_gradient(builder: OptimizerBuilder, spec: Spec) -> Call:
    *others, _ = builder.grads(all_present=True)
    return Call("apply", (*others, builder.tensor((1, *builder.shapes[-1]))))


def mistyped_gradient(builder: OptimizerBuilder, spec: Spec) -> Call:
    return Call("apply_mistyped", builder.grads(all_present=True))


def misshapen_state(builder: OptimizerBuilder, spec: Spec) -> Call:
    return Call("restore", "misshapen")


@drawn_with(OptimizerBuilder, [MODERATE], fewest=2)
def failing_trees(builder: OptimizerBuilder) -> OptimizerCase:
    """A tree whose last step fails in its last and deepest part: in a learning rate, a schedule or a
    filter."""
    builder.shapes[-1] = (2,)
    calls, grads = builder.updates(1, 2), builder.grads(all_present=True)
    last: Spec = builder.rule()
    if builder.one_in(2):
        last = RoutedSpec((last, builder.rule()), (Filter("raises_at_nan", True),))
        grads = (*grads[:-1], np.full(2, np.nan, builder.dtype))
    else:
        assert isinstance(last, RuleSpec)
        rates = (*[0.5] * len(calls), builder.pick((nan, inf, -1.0, None)))
        last = replace(last, options={**last.options, "lr": Schedule("table", {"rates": rates})})
    tests = [Filter("among", ())] if builder.one_in(2) else []
    # The last filter may bring the first child a parameter that it has not had before.
    tests.append(builder.pick((Filter("among", (0,)), Filter("positive", True))))
    for test in tests:
        last = RoutedSpec((builder.rule(scheduled=True), last), (test,))
    return builder.case(last, [*calls, Call("try", Call("apply", grads))])


@drawn_with(OptimizerBuilder, [MODERATE])
def failing_under_a_scaler(builder: OptimizerBuilder) -> OptimizerCase:
    """The second step's gradients are finite, and its learning rate is not."""
    spec = RuleSpec("adam", {"lr": Schedule("table", {"rates": (0.5, nan)})})
    first, second = builder.updates(2, 2)
    return builder.case(spec, [first, Call("try", second)], scaler=builder.scaler())
