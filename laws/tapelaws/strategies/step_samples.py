"""The optimizer cases of a certificate, with only the options and features that a backend lists."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.backend import Hello
from tapelaws.model.cases import Layout
from tapelaws.model.optimizer_cases import (
    Call,
    Filter,
    GroupSpec,
    OptimizerCase,
    RoutedSpec,
    RuleSpec,
    Schedule,
    options_of,
)
from tapelaws.model.optimizers import OPTIMIZERS, OptimizerRecord
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.tensors import Shape, Slot
from tapelaws.strategies import numbers
from tapelaws.strategies.optimizer_builder import LENGTHS, SOUND, OptimizerBuilder
from tapelaws.strategies.recipes import NoCase, StrategyMaker, composite
from tapelaws.strategies.scope import Scope

RATES = (0.5, 0.1, 0.25, 0.03)
RATES_IN_16_BITS = (0.5, 0.7, 0.25, 0.3)
"""A smaller step is lost among the roundings of its parameter."""
LEAST_EPS_IN_FLOAT16 = 1e-4
"""A smaller one is subnormal there, or zero, and a library may rightly refuse it."""
TELLING = {
    **SOUND,
    "weight_decay": (0.5, 0.1),
    "eps": (0.1, 0.1, 1e-3, 1e-8),
    "betas": ((0.5, 0.75), (0.9, 0.8), (0.3, 0.99), (0.95, 0.9999)),
}


def _suits(record: OptimizerRecord, name: str, value: Any) -> bool:
    """A user's option may mean anything. If it has values of its own, it gets no others."""
    if name not in record.defaults or (record.is_users and name in record.values_to_try):
        return False
    return bool(np.shape(value) == np.shape(record.defaults[name]))


def _in_float16(eps: Any) -> Any:
    if isinstance(eps, tuple):
        return tuple(map(_in_float16, eps))
    return eps if eps is None else max(eps, LEAST_EPS_IN_FLOAT16)


class SampleBuilder(OptimizerBuilder):
    def __init__(self, draw: st.DrawFn, hello: Hello, scope: Scope, rule: str) -> None:
        super().__init__(draw, [numbers.ROUGH], fewest=0, most=0, scope=scope)
        self.hello, self.name, self.rates = hello, rule, RATES_IN_16_BITS if scope.is_half else RATES
        self.record, self.only_matrices = OPTIMIZERS[rule], False
        self.shapes = [self.pick(self.record.shapes_to_try) for _ in range(self.between(1, 3))]

    def spec(self, rule: str | None = None, **wanted: Any) -> RuleSpec:
        """Drawn options, with those `wanted` over them, less what the backend does not take.

        It comes before the steps, since it may turn the shapes into matrices.
        """
        record = OPTIMIZERS[rule or self.name]
        usual = self._in_effect(RuleSpec(record.name, {}, self.hello.dialect))
        options = {"lr": self.pick(self.rates), **self.options(record.name, TELLING, usual)}
        telling = {name: self.pick(values) for name, values in record.telling_values.items()}
        options |= {} if self.one_in(5) else telling
        options |= {name: x for name, x in wanted.items() if name == "lr" or _suits(record, name, x)}
        options |= telling if self.scope.is_half else {}
        if self.dtype == "float16" and "eps" in record.defaults:
            options["eps"] = _in_float16(options.get("eps", usual["eps"]))
        listed = {name: value for name, value in options.items() if name in self.hello.rules[record.name]}
        if "dampening" in record.defaults and not listed.get("momentum"):
            listed.pop("nesterov", None)
        spec = RuleSpec(record.name, listed, self.hello.dialect)
        self.only_matrices |= not record.takes_any_rank(self._in_effect(spec))
        return spec

    def _in_effect(self, spec: RuleSpec) -> dict[str, Any]:
        try:
            options = vars(options_of(self.hello.as_pinned(spec)))
        except InvalidArgument:  # They do not go with what the backend has pinned.
            raise NoCase from None
        return {name: options[name] for name in OPTIMIZERS[spec.rule].defaults}

    def within_limits(self, shape: Shape) -> Shape:
        if self.only_matrices and len(shape) != 2:
            shape = (prod(shape[:-1]), shape[-1]) if len(shape) > 2 else (1 + (prod(shape) > 3), prod(shape))
        shape = super().within_limits(shape)
        if self.only_matrices and len(shape) != 2:
            raise NoCase
        return shape

    def stateful_spec(self) -> RuleSpec:
        return self.spec(momentum=0.5)

    def grouped(self, spec: RuleSpec) -> RuleSpec:
        """In two groups with learning rates of their own, if the backend has groups. It adds a parameter."""
        self.shapes.append((2,))
        cuts, rates = (0, self.between(1, len(self.shapes) - 1), len(self.shapes)), self.shuffled(self.rates)
        groups = tuple(GroupSpec(end - start, rates.pop()) for start, end in pairwise(cuts))
        return replace(spec, groups=groups) if self.scope.has("groups") else spec

    def overflow(self, step: Call, at_the_end: bool = False) -> None:
        grad = step.argument[-1] if at_the_end else self.pick(step.argument)
        grad.flat[-1 if at_the_end else self.between(0, grad.size - 1)] = self.pick((np.inf, -np.inf, np.nan))

    def exact_scaler(self) -> dict[str, float]:
        """Powers of two unscale exactly."""
        factors = {"growth": self.pick((2.0, 4.0)), "backoff": self.pick((0.5, 0.25))}
        return {"scale": self.pick((4.0, 16.0)), **factors, "interval": self.between(1, 3)}

    def grads(self, all_present: bool = False) -> tuple[Slot, ...]:
        self.shapes = [self.within_limits(shape) for shape in self.shapes]
        return super().grads(all_present)

    def steps(self, fewest: int = 2, most: int = 4) -> list[Call]:
        return self.updates(fewest, most, all_present=True)

    def run(self, spec: RuleSpec | RoutedSpec, calls: list[Call], **more: Any) -> OptimizerCase:
        return self.case(spec, calls, inspect=False, **more)


def sample_generator(build: Callable[[SampleBuilder], OptimizerCase]) -> StrategyMaker[..., OptimizerCase]:
    """The strategy takes what a `SampleBuilder` does."""
    return composite(lambda draw, *given: build(SampleBuilder(draw, *given)))


@sample_generator
def any_options(s: SampleBuilder) -> OptimizerCase:
    return s.run(s.spec(), s.steps(1, 9))


@sample_generator
def large_eps(s: SampleBuilder) -> OptimizerCase:
    """Long enough for RAdam to use its eps."""
    eps = s.pick((0.1, 1.0))
    spec = s.spec(
        eps=(eps, 1e-3) if isinstance(s.record.defaults.get("eps"), tuple) else eps, betas=(0.5, 0.9)
    )
    return s.run(spec, s.steps(7, 8))


@sample_generator
def slow_averages(s: SampleBuilder) -> OptimizerCase:
    return s.run(s.spec(betas=(0.9, 0.9999), alpha=0.999), s.steps(5, 6))


@sample_generator
def decayed(s: SampleBuilder) -> OptimizerCase:
    spec = s.spec(
        weight_decay=s.pick(TELLING["weight_decay"]), momentum=0.5, decoupled_weight_decay=s.one_in(3)
    )
    return s.run(spec, s.steps())


@sample_generator
def gaps(s: SampleBuilder) -> OptimizerCase:
    """One parameter has no gradient at first, and any may lack one later."""
    s.shapes.append((2,))
    wanted: dict[str, Any] = {"momentum": 0.5, "dampening": 0.5, "lr_decay": 0.5, "bias_correction": True}
    spec = s.spec(**wanted, nesterov="dampening" not in s.record.defaults)
    late, [first] = s.between(0, len(s.shapes) - 1), s.steps(1, 1)
    without = Call("grads", tuple(None if k == late else grad for k, grad in enumerate(first.argument)))
    return s.run(spec, [without, *s.steps(1, 1), *s.updates(1, 3)])


@sample_generator
def odd_sizes(s: SampleBuilder) -> OptimizerCase:
    """An empty parameter, most often the last, and one that ends just past a power of two."""
    s.shapes.insert(s.between(0, len(s.shapes)), (s.pick((33, 257, 1025, 4097)),))
    s.shapes.insert(s.between(0, len(s.shapes)) if s.one_in(3) else len(s.shapes), s.pick(((0,), (2, 0))))
    return s.run(s.spec(), s.steps(1, 2))


def _steady(s: SampleBuilder, steps: int) -> OptimizerCase:
    averages: dict[str, Any] = {"centered": True, "alpha": s.pick((0.1, 0.3)), "betas": (0.1, 0.3)}
    spec = s.spec(lr=0.25 if s.scope.is_half else 1e-3, **averages, eps=1e-8, momentum=0.0, weight_decay=0.0)
    s.shapes = [shape := s.within_limits((33,) if s.record.is_elementwise else (3,))]
    step = Call("grads", (numbers.rough(s.generator(), prod(shape), s.dtype).reshape(shape),))
    return s.run(spec, [step] * steps)


@sample_generator
def steady(s: SampleBuilder) -> OptimizerCase:
    """One gradient, for so long that the averages meet."""
    return _steady(s, 40)


@sample_generator
def briefly_steady(s: SampleBuilder) -> OptimizerCase:
    return _steady(s, 2)


@sample_generator
def strided(s: SampleBuilder) -> OptimizerCase:
    """At least one gradient lies transposed."""
    spec = s.spec()
    s.shapes = [(2, 3), *map(s.within_limits, s.shapes[1:])]
    if not s.limits.allow(s.shapes[0]):
        raise NoCase
    layouts = [(s.layout(len(shape)), s.layout(len(shape))) for shape in s.shapes]
    layouts[0] = (layouts[0][0], replace(layouts[0][1], order=(1, 0)))
    return s.run(spec, s.steps(1, 2), layouts=tuple(layouts))


@sample_generator
def transposed(s: SampleBuilder) -> OptimizerCase:
    """With no gaps, whose own faults could hide this one's."""
    s.shapes = [(2, 3)]
    if not s.limits.allow(s.shapes[0]):
        raise NoCase
    pair = s.shuffled([Layout((0, 1), (1, 1)), Layout((1, 0), (1, 1))])
    return s.run(s.spec(), s.steps(1, 2), layouts=(tuple(pair),))


@sample_generator
def changing(s: SampleBuilder) -> OptimizerCase:
    """Groups, and each call that changes a learning rate or clears the state."""
    spec = s.stateful_spec() if s.one_in(3) else s.grouped(s.stateful_spec())
    calls = s.steps(1, 2)
    changes = {"set_lr": Call("set_lr", 0.75), "reset": Call("reset"), "rates": Call("scale_lr", 0.5)}
    for feature in s.shuffled(list(changes)):
        if s.scope.has(feature):
            calls += [changes[feature], *s.steps(1, 2)]
    return s.run(spec, calls)


@sample_generator
def scaled(s: SampleBuilder) -> OptimizerCase:
    """An overflow, often on the very first step, and clean steps after it."""
    spec, calls = s.stateful_spec(), s.steps(4, 6)
    for k in {s.pick((0, 0, 1, 2)), s.between(0, len(calls) - 2)}:
        s.overflow(calls[k])
    if s.scope.has("reload") and s.one_in(2):
        calls.insert(s.between(1, len(calls) - 1), Call("reload"))
    return s.run(spec, calls, scaler=s.exact_scaler())


@sample_generator
def scaled_with_the_rest(s: SampleBuilder) -> OptimizerCase:
    """A scaler with groups, absent gradients and a reset. Only the very last element overflows."""
    spec = s.grouped(s.stateful_spec())
    s.shapes[-1] = (s.pick((33, 1025)),)
    calls = s.steps(6, 6)
    for k in (1, 2):
        s.overflow(calls[k], at_the_end=True)
    calls[3] = Call("grads", (None, *calls[3].argument[1:]))
    if s.scope.has("reset"):
        calls.insert(5, Call("reset"))
    floor = {"min_scale": 4.0} if s.one_in(3) else {}
    if s.one_in(3):
        calls.insert(4, Call("grads", (None,) * len(s.shapes)))
    return s.run(spec, calls, scaler=s.exact_scaler() | floor)


@sample_generator
def zeros(s: SampleBuilder) -> OptimizerCase:
    """Gradients that are present but zero, in some elements from the start, and later in all; and then a step
    at a learning rate of zero."""
    spec = s.spec(weight_decay=s.pick((0.5, 0.0)), momentum=0.5, eps=0.1)
    if not s.record.is_elementwise:
        s.shapes.append((3, 2))
    if (
        isinstance(spec.options.get("eps"), tuple) and s.dtype != "float16"
    ):  # The usual one is made for zeros.
        spec = replace(spec, options={name: x for name, x in spec.options.items() if name != "eps"})
    calls = s.steps(5, 5)
    for some, every in zip(calls[1].argument, calls[2].argument, strict=True):
        some.flat[::2], every[...] = 0, 0
    for first in calls[0].argument:
        first.flat[2::4] = 0
        if first.ndim > 1 and min(first.shape[-2:]) > 1:  # As for a unit that is dead on each side.
            first[..., -1, :] = first[..., -1] = 0
    if s.scope.has("set_lr"):
        calls[3:4] = [Call("set_lr", 0.0), calls[3], Call("set_lr", 0.5)]
    return s.run(spec, calls)


@sample_generator
def turning(s: SampleBuilder) -> OptimizerCase:
    """A large gradient, and then its opposite: either too small to turn the momentum, or large enough."""
    spec, [first] = (
        s.spec(momentum=0.5, betas=(0.5, 0.75), dampening=0.0, nesterov=s.one_in(3)),
        s.steps(1, 1),
    )
    factors = (16, s.pick((-2, -32)))
    steps = [tuple(np.asarray(g * factor, s.dtype) for g in first.argument) for factor in factors]
    return s.run(spec, [Call("grads", grads) for grads in steps])


@sample_generator
def small_gradients(s: SampleBuilder) -> OptimizerCase:
    """Near the root of the usual eps. Half the cases also go to that eps and far below it, where a rule may
    have no bound."""
    spec = s.spec(weight_decay=0.0)
    spec = replace(spec, options={name: x for name, x in spec.options.items() if name != "eps"})
    s.shapes = [(2, 3), *[(1, 2), (1, 2)] * s.one_in(2)]
    calls = s.steps(3, 3)
    for fall, call in enumerate(calls):
        for grad, exponent in zip(call.argument, (-12, -26, -40), strict=False):
            grad *= 2.0 ** (exponent - fall)
    return s.run(spec, calls)


@sample_generator
def long_run(s: SampleBuilder) -> OptimizerCase:
    """The bias corrections still matter at its end."""
    s.shapes = [(1, 2)]
    spec = s.spec(betas=(0.95, 0.999), weight_decay=0.0)
    return s.run(spec, s.steps(1, 1) * 32)


@sample_generator
def iterated(s: SampleBuilder) -> OptimizerCase:
    """Each of Muon's iterations only scales the step here, so even bfloat16 shows how many there were."""
    s.shapes = [(1, 3)]
    spec = s.spec(ns_coefficients=(1.5, 0.0, 0.0), weight_decay=0.0)
    return s.run(replace(spec, options={**spec.options, "ns_steps": s.pick((6, 7))}), s.steps(1, 1))


@sample_generator
def many(s: SampleBuilder) -> OptimizerCase:
    """More parameters than one launch of a multi-tensor kernel takes."""
    spec, shape, count = s.spec(), s.within_limits((2,)), s.pick((130, 65))
    s.shapes = [shape] * count
    elements = numbers.rough(s.generator(), count * prod(shape), s.dtype).reshape(count, *shape)
    grads = tuple(map(np.array, elements))
    return OptimizerCase(spec, tuple(map(np.array, elements[::-1])), (Call("grads", grads),), s.dtype)


def _falling(s: SampleBuilder, spec: RuleSpec) -> RuleSpec:
    lr = Schedule("exponential_decay", {"start": s.pick(s.rates), "factor": 0.5})
    return replace(spec, options={**spec.options, "lr": lr})


@sample_generator
def reloaded(s: SampleBuilder) -> OptimizerCase:
    is_scheduled = s.scope.has("schedules") and not s.one_in(3)
    spec = _falling(s, s.stateful_spec()) if is_scheduled else s.stateful_spec()
    has_fixed_rate = isinstance(spec.options.get("lr"), float)
    if has_fixed_rate and not s.one_in(3):
        spec = s.grouped(spec)
    change = [Call("set_lr", 0.75)] if has_fixed_rate and s.scope.has("set_lr") and s.one_in(2) else []
    return s.run(spec, [*s.updates(1, 3), *change, Call("reload"), *s.steps(2, 3)])


@sample_generator
def restored(s: SampleBuilder) -> OptimizerCase:
    spec = s.stateful_spec()
    returns = [call for _ in range(2) for call in (*s.steps(1, 2), Call("restore", "whole"))]
    return s.run(spec, [*s.steps(1, 2), Call("snapshot"), *returns, *s.steps(1, 1)])


@sample_generator
def routed(s: SampleBuilder) -> OptimizerCase:
    """This optimizer takes what a filter for another leaves."""
    s.shapes.append((2,))
    others = tuple(s.shuffled(range(len(s.shapes)))[: s.between(1, len(s.shapes) - 1)])
    spec = RoutedSpec((s.spec(s.pick(list(s.hello.rules))), s.spec()), (Filter("among", others),))
    change = [Call("set_lr", 0.75)] if s.scope.has("set_lr") else []
    return s.run(spec, [*s.updates(1, 2), *change, *s.steps(1, 2)])


def _scheduled(s: SampleBuilder, schedule: Schedule) -> OptimizerCase:
    s.shapes = [(2,)]
    return s.run(s.spec(lr=schedule), s.steps(1, 1) * (2 * max(LENGTHS)))


@sample_generator
def any_schedule(s: SampleBuilder) -> OptimizerCase:
    return _scheduled(s, s.schedule())


@sample_generator
def short_phases(s: SampleBuilder) -> OptimizerCase:
    """A warm-up, and then a decay of no length, or hardly any."""
    name = s.pick(("cosine_decay", "cosine_decay", "linear_schedule"))
    decay = Schedule(name, {"start": 0.5, "steps": s.pick((0, 0, 1, 2)), "end": 0.1})
    return _scheduled(s, Schedule("warmup", {"then": decay, "target": 0.5, "steps": s.between(0, 2)}))
