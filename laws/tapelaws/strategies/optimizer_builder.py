"""Draws the parts of an optimizer case: options, groups, trees, schedules and calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from hypothesis import strategies as st

from tapelaws.model.optimizer_cases import (
    SCHEDULES,
    Call,
    Filter,
    GroupSpec,
    OptimizerCase,
    Rate,
    RoutedSpec,
    RuleSpec,
    Schedule,
    Spec,
    leaf_specs,
)
from tapelaws.model.optimizers import BUILT_IN, OPTIMIZERS, OptimizerRecord
from tapelaws.model.optimizers.options import PITFALLS
from tapelaws.model.tensors import Shape, Slot
from tapelaws.strategies.draws import Draws
from tapelaws.strategies.numbers import DISTRIBUTIONS, MODERATE, Distribution
from tapelaws.strategies.scope import EVERYTHING, Scope

RATES = (0.5, 0.1, 1.0, 0.03, 1e-3, 0.3, 0.0)
# A low second beta ends RAdam's unrectified phase in a few steps. A large eps shows where it is added.
SETTINGS: Mapping[str, Sequence[Any]] = {
    "weight_decay": (0.5, 0.1, 0.01, 0.0),
    "betas": ((0.5, 0.75), (0.9, 0.8), (0.0, 0.0), (0.3, 0.99), (0.95, 0.9999)),
    "eps": (0.1, 1e-3, 1e-8, 0.0),
}
SELDOM = ("maximize", *PITFALLS)
# Under these, no true result is zero over zero, and none is lost in a difference.
SOUND: Mapping[str, Sequence[Any]] = {"alpha": (0.5, 0.9), "rho": (0.5, 0.95), "eps": (0.1, 1e-3, 1e-8)}
LENGTHS = (1, 0, 2, 3, 5, 7)
STATIC_FILTERS = ("among", "min_rank")
ANY_FILTER = (*STATIC_FILTERS, "positive")


def values_of(record: OptimizerRecord, name: str, narrower: Mapping[str, Sequence[Any]]) -> Sequence[Any]:
    """For an option that is no flag. General values are passed over where they are not of its kind."""
    default, own = record.defaults[name], record.values_to_try.get(name)
    choices = [own] if record.is_users and own else [narrower.get(name), own, SETTINGS.get(name)]
    fitting = (one for one in choices if one and (one is own or np.shape(one[0]) == np.shape(default)))
    return next(fitting, (default / 2 or 0.1,) if isinstance(default, float) else (default,))


class OptimizerBuilder(Draws):
    def __init__(
        self,
        draw: st.DrawFn,
        distributions: Sequence[Distribution] = (*DISTRIBUTIONS, MODERATE, MODERATE),
        fewest: int = 1,
        most: int = 4,
        scope: Scope = EVERYTHING,
    ) -> None:
        super().__init__(draw, distributions, max_elements=40, scope=scope)
        self.shapes: list[Shape] = [self.shape((0, 1, 1, 2, 2, 3)) for _ in range(self.between(fewest, most))]

    def options(
        self,
        rule: str,
        narrower: Mapping[str, Sequence[Any]] | None = None,
        usual: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """A flag is drawn as the opposite of its `usual` value, which is PyTorch's unless it is given."""
        record, options = OPTIMIZERS[rule], dict[str, Any]()
        for name, default in (usual or record.defaults).items():
            if isinstance(default, bool) and self.one_in(5 if name in SELDOM else 3):
                options[name] = not default
            elif not isinstance(default, bool) and self.one_in(2):
                options[name] = self.pick(values_of(record, name, narrower or {}))
        if options.get("nesterov") and "dampening" in record.defaults:
            options |= {"momentum": self.pick(values_of(record, "momentum", {})), "dampening": 0.0}
        return options

    def for_its_shapes(self, spec: RuleSpec) -> RuleSpec:
        """An optimizer of matrices is told to take the other parameters too."""
        if OPTIMIZERS[spec.rule].needs_matrices and any(len(shape) != 2 for shape in self.shapes):
            return replace(spec, options={**spec.options, "any_rank": True})
        return spec

    def rate(self, scheduled: bool = False) -> Rate:
        return self.schedule() if scheduled and self.one_in(2) else self.pick(RATES)

    def rule(
        self, rule: str = "", *, grouped: bool = False, scheduled: bool = False, size: int | None = None
    ) -> RuleSpec:
        """`grouped` and `scheduled` say that it may be so. The groups share out `size` parameters."""
        rule = rule or self.pick(BUILT_IN)
        dialect = self.pick(("torch", *OPTIMIZERS[rule].dialects))
        options = {"lr": self.rate(scheduled), **self.options(rule)}
        if not (grouped and self.one_in(2)):
            return self.for_its_shapes(RuleSpec(rule, options, dialect))
        size = len(self.shapes) if size is None else size
        cuts = [0, *sorted(self.between(0, size) for _ in range(self.between(0, 2))), size]
        groups = (GroupSpec(end - start, self.rate(scheduled)) for start, end in pairwise(cuts))
        return self.for_its_shapes(RuleSpec(rule, options, dialect, tuple(groups)))

    def tree(
        self, child: Callable[[], RuleSpec], tests: Sequence[str] = ANY_FILTER, depth: int = 2
    ) -> RoutedSpec:
        count = self.pick((2, 2, 3, 1))
        children = tuple(
            self.tree(child, tests, depth - 1) if depth > 1 and self.one_in(4) else child()
            for _ in range(count)
        )
        return RoutedSpec(children, tuple(self.filter(self.pick(tests)) for _ in range(count - 1)))

    def filter(self, test: str) -> Filter:
        if test == "among":
            return Filter(test, tuple(k for k in range(len(self.shapes)) if self.one_in(2)))
        return Filter(test, self.between(0, 2) if test == "min_rank" else self.one_in(2))

    def any_spec(self, scheduled: bool = True) -> Spec:
        if self.one_in(3):
            return self.tree(lambda: self.rule(grouped=self.one_in(3), scheduled=scheduled, size=0))
        return self.rule(grouped=True, scheduled=scheduled)

    def schedule(self, depth: int = 2) -> Schedule:
        nested = ("warmup", "join_schedules")
        name = self.pick([name for name in SCHEDULES if name != "table" and (depth or name not in nested)])
        if name == "join_schedules":
            boundaries = tuple(self.pick(LENGTHS) for _ in range(self.between(0, 2)))
            schedules = tuple(self.schedule(depth - 1) for _ in range(len(boundaries) + 1))
            return Schedule(name, {"schedules": schedules, "boundaries": boundaries})
        return Schedule(name, {key: self._argument(key, depth) for key in SCHEDULES[name]})

    def _argument(self, key: str, depth: int) -> object:
        match key:
            case "then":
                return self.schedule(depth - 1)
            case "milestones":
                return tuple(self.pick(LENGTHS) for _ in range(self.between(0, 3)))
            case "period" | "steps" | "up" | "down":
                return self.pick(LENGTHS)
            case "factor":
                return self.pick((0.5, 0.9, 0.1, 1.1))
            case "rising":
                return self.pick((0.5, 0.3, 0.0, 1.0, 2.0))
        return self.pick(RATES)

    def grads(self, all_present: bool = False) -> tuple[Slot, ...]:
        return tuple(
            None if not all_present and self.one_in(4) else self.tensor(shape) for shape in self.shapes
        )

    def updates(self, fewest: int = 1, most: int = 4, all_present: bool = False) -> list[Call]:
        return [Call("grads", self.grads(all_present)) for _ in range(self.between(fewest, most))]

    def rate_call(self, spec: Spec) -> Call:
        match self.between(0, 2):
            case 0:
                return Call("set_lr", self.pick(RATES))
            case 1:
                return Call("scale_lr", self.pick((0.5, 0.1, 3.0)))
        group = self.between(0, len(group_rates(spec)) - 1)
        return Call("set_group_lr", {"group": group, "lr": self.pick(RATES)})

    def calls(self, spec: Spec, most: int = 9) -> list[Call]:
        """Mostly steps, with now and then a change of learning rate or a reset."""
        return [self._call(spec) for _ in range(self.between(1, most))]

    def _call(self, spec: Spec) -> Call:
        if not self.one_in(5):
            return Call("grads", self.grads())
        return Call("reset") if self.one_in(4) else self.rate_call(spec)

    def scaler(self) -> dict[str, float]:
        floor = {"min_scale": self.pick((1.0, 3.0))} if self.one_in(2) else {}
        scale, growth = self.pick((4.0, 3.0, 65536.0, 0.5)), self.pick((2.0, 1.5))
        backoff, interval = self.pick((0.5, 0.1)), self.between(1, 3)
        return {"scale": scale, "growth": growth, "backoff": backoff, "interval": interval, **floor}

    def case(self, spec: Spec, calls: Sequence[Call], **more: Any) -> OptimizerCase:
        params = tuple(self.tensor(shape) for shape in self.shapes)
        return OptimizerCase(spec, params, tuple(calls), self.dtype, **{"inspect": True, **more})


def group_rates(spec: Spec) -> list[Rate]:
    """The learning rate of each group in the tree, in order."""
    return [
        rate
        for leaf in leaf_specs(spec)
        for rate in ([group.lr for group in leaf.groups] if leaf.groups else [leaf.options["lr"]])
    ]
