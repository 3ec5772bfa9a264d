"""Plays an optimizer case. An implementation takes part by handing over a kit of its constructors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from tapelaws.formats import extras
from tapelaws.model.optimizer_cases import (
    Call,
    Filter,
    Inspection,
    OptimizerCase,
    OptimizerResult,
    RoutedSpec,
    Schedule,
    Spec,
)
from tapelaws.model.refusals import InvalidArgument, InvalidCase, error_name, located
from tapelaws.model.shapes import MAX_RANK
from tapelaws.model.states import Kept, OptimizerState, RoutedState
from tapelaws.model.tensors import Array, Dtype, Slot


@dataclass(frozen=True)
class Kit:
    """Each makes an object with the methods of its namesake in `tapelaws.engine.optim`."""

    parameter: Callable[[Array], Any]
    computed_tensor: Callable[[], object]
    optimizer: Callable[..., Any]
    """Takes the optimizer's name first."""
    multi_optimizer: Callable[..., Any]
    scaler: Callable[..., Any]
    clip_grad_norm: Callable[..., float]
    schedules: Mapping[str, Callable[..., Any]]
    """`Plateau` is among them."""


def play(case: OptimizerCase, kit: Kit) -> OptimizerResult:
    run = _Run(case, kit)
    params, scales, inspections = [], [], []
    for index, call in enumerate(case.calls):
        with located(f"step {index} ({call.name})"):
            returned = run.perform(call)
        params.append([p.value if case.hold else np.array(p.value) for p in run.parameters.values()])
        if run.scaler:
            scales.append(run.scaler.loss_scale)
        if case.inspect:
            inspections.append(run.inspection(returned))
    return OptimizerResult(params, scales if run.scaler else None, run.refusals, inspections)


class _Run:
    def __init__(self, case: OptimizerCase, kit: Kit) -> None:
        self.case, self.kit = case, kit
        self.parameters = {str(k): kit.parameter(value) for k, value in enumerate(case.stored_params())}
        self.plateau = kit.schedules["Plateau"](**case.plateau) if case.plateau else None
        self.refusals: list[str | None] = []
        self.saved: OptimizerState | None = None
        self.build()

    def build(self) -> None:
        self.schedule_calls = 0
        self.schedules: dict[str, Any] = {}
        self.optimizer = self.optimizer_of(self.case.spec, self.parameters)
        self.scaler = self.kit.scaler(**{"min_scale": 0, **self.case.scaler}) if self.case.scaler else None

    def optimizer_of(self, spec: Spec, parameters: Mapping[str, Any]) -> Any:
        if isinstance(spec, RoutedSpec):
            children = [self.optimizer_of(child, {}) for child in spec.children]
            return self.kit.multi_optimizer(children, [_predicate(one) for one in spec.filters], parameters)
        listed = iter(parameters.items())
        groups = [
            {"params": dict(islice(listed, group.size)), "lr": self.made(group.lr)}
            for group in spec.groups or ()
        ]
        options = {name: self.made(value) if name == "lr" else value for name, value in spec.options.items()}
        return self.kit.optimizer(spec.rule, groups or parameters, dialect=spec.dialect, **options)

    def made(self, value: Any) -> Any:
        """`value`, with every schedule in it built. Equal schedules are one object."""
        if isinstance(value, tuple):
            return [self.made(item) for item in value]
        if not isinstance(value, Schedule):
            return value
        if (key := repr(value)) not in self.schedules:
            make = self.table if value.name == "table" else self.kit.schedules[value.name]
            self.schedules[key] = make(
                **{name: self.made(argument) for name, argument in value.arguments.items()}
            )
        return self.schedules[key]

    def table(self, rates: Sequence[float | None]) -> Callable[[int], float]:
        def rate_at(step: int) -> float:
            self.schedule_calls += 1
            if step >= len(rates) or (rate := rates[step]) is None:
                raise InvalidArgument(f"the table has no learning rate for step {step}")
            return rate

        return rate_at

    def perform(self, call: Call) -> float | None:
        optimizer, argument = self.optimizer, call.argument
        match call.name:
            case "grads":
                self.set_grads(argument)
                self.step()
            case "apply":
                optimizer.apply_gradients(_by_name(argument))
            case "apply_mistyped":
                optimizer.apply_gradients(_last_mistyped(_by_name(argument), self.case.dtype))
            case "clip":
                self.set_grads(argument["grads"])
                return self.kit.clip_grad_norm(self.parameters, argument["max_norm"])
            case "set_lr" | "scale_lr":
                getattr(optimizer, call.name)(argument)
            case "set_group_lr":
                optimizer.set_group_lr(argument["group"], argument["lr"])
            case "observe":
                optimizer.set_lr(_needed(self.plateau, "a plateau").observe(argument))
            case "zero_grad" | "preflight":
                getattr(optimizer, call.name)()
            case "reset":
                optimizer.reset_state()
            case "init":
                optimizer.init(self.listed(argument))
            case "reload":
                self.reload()
            case "snapshot":
                self.saved = optimizer.snapshot()
            case "restore":
                saved = _needed(self.saved, "a snapshot before it")
                optimizer.restore(saved if argument == "whole" else _misshapen(saved))
            case "try":
                self.refusals.append(error_name(lambda: self.perform(argument)))
            case _:
                raise InvalidCase("there is no such call")
        return None

    def set_grads(self, grads: Sequence[Slot]) -> None:
        if len(grads) != len(self.parameters):
            raise InvalidCase(f"there are {len(grads)} grads for {len(self.parameters)} params")
        for k, parameter in enumerate(self.parameters.values()):
            parameter.grad = self.case.stored_grad(k, grads[k])

    def step(self) -> None:
        if self.scaler:
            self.scaler.step(self.optimizer)
            self.scaler.update()
        else:
            self.optimizer.step()

    def listed(self, ids: Sequence[int | None]) -> dict[str, object]:
        """A repeated id gets a second name. None stands for the result of an op."""
        listed: dict[str, object] = {}
        for position, k in enumerate(ids):
            name = f"{k} again at {position}" if str(k) in listed else str(k)
            if k is None:
                listed[name] = self.kit.computed_tensor()
            else:
                listed[name] = _needed(self.parameters.get(str(k)), f"a param {k}")
        return listed

    def reload(self) -> None:
        """All state goes through its bytes, into objects that are built afresh."""
        stored = [extras.encode(one.snapshot()) for one in (self.optimizer, self.scaler) if one is not None]
        self.build()
        for fresh, (main, more) in zip((self.optimizer, self.scaler), stored, strict=False):
            _needed(fresh, "something to load into").restore(extras.decode(main, more))

    def inspection(self, returned: float | None) -> Inspection:
        grads = [None if p.grad is None else np.array(p.grad) for p in self.parameters.values()]
        state, scaler = self.optimizer.snapshot(), self.scaler and self.scaler.snapshot()
        counts = self.optimizer.step_count, self.schedule_calls
        return Inspection(state, scaler, grads, self.optimizer.lr, *counts, returned)


def _needed(thing: Any, what: str) -> Any:
    if thing is None:
        raise InvalidCase(f"it needs {what}")
    return thing


def _by_name(grads: Sequence[Slot]) -> dict[str, Array]:
    return {str(k): grad for k, grad in enumerate(grads) if grad is not None}


def _last_mistyped(grads: dict[str, Array], dtype: Dtype) -> dict[str, Array]:
    if not grads:
        return grads
    *_, last = grads
    return grads | {last: grads[last].astype(np.float32 if dtype == "float64" else np.float64)}


def _predicate(spec: Filter) -> Callable[[str, Array], bool]:
    def accepts(name: str, gradient: Array) -> bool:
        match spec.test:
            case "among":
                return name in map(str, spec.argument)
            case "min_rank":
                return bool(gradient.ndim >= spec.argument)
            case "positive":
                return bool((np.ravel(gradient)[:1] > 0).any() == spec.argument)
        if np.isnan(gradient).any():
            raise InvalidArgument(f"the filter met a NaN in parameter {name}")
        return bool(spec.argument)

    return accepts


def _misshapen(state: OptimizerState) -> OptimizerState:
    """`state`, but for the very last thing in it, which cannot fit."""
    if isinstance(state, RoutedState):
        *others, last = state.children
        return replace(state, children=[*others, last._replace(state=_misshapen(last.state))])
    unfit = Kept(0, (np.zeros((0,) * MAX_RANK, np.float32),) * len(state.buffer_names()))
    return replace(state, kept=[*state.kept[:-1], unfit])
