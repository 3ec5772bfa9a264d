"""Optimizer cases that are a little simpler than a given one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tapelaws.checking.plainer import plainer_slots, plainer_wholes
from tapelaws.checking.reshaping import parts_of
from tapelaws.laws.readings import with_calls
from tapelaws.laws.twins import spliced
from tapelaws.model.cases import Layout
from tapelaws.model.optimizer_cases import Call, GroupSpec, OptimizerCase, RuleSpec, Schedule, leaf_specs
from tapelaws.model.tensors import Array, same_bits

_WITH_GRADIENTS = ("grads", "apply")
FEW_PARAMS = 8


def with_gradients(case: OptimizerCase, change: Callable[[int, int, Array], Array]) -> OptimizerCase:
    """`change` takes the number of a call, that of a parameter, and its gradient."""

    def changed(number: int, call: Call) -> Call:
        if call.name not in _WITH_GRADIENTS:
            return call
        grads = (g if g is None else np.asarray(change(number, k, g)) for k, g in enumerate(call.argument))
        return Call(call.name, tuple(grads))

    return with_calls(case, [changed(number, call) for number, call in enumerate(case.calls)])


def with_tensors(
    case: OptimizerCase, change: Callable[[Array], Array], only: int | None = None
) -> OptimizerCase:
    """Changes each parameter and its gradients, or `only` one."""

    def changed(k: int, x: Array) -> Array:
        return np.asarray(change(x)) if only in (None, k) else x

    params = tuple(changed(k, param) for k, param in enumerate(case.params))
    keeps_layouts = [x.ndim for x in params] == [x.ndim for x in case.params]
    case = with_gradients(case, lambda _, k, grad: changed(k, grad))
    return replace(case, params=params, layouts=case.layouts if keeps_layouts else None)


def _is_steady(case: OptimizerCase) -> bool:
    """Whether it is several steps and nothing else, all with the same gradients."""
    if len(case.calls) < 2 or any(call.name != "grads" for call in case.calls):
        return False
    return all(all(map(same_bits, call.argument, case.calls[0].argument)) for call in case.calls)


def _with_call(case: OptimizerCase, index: int, *calls: Call) -> OptimizerCase:
    return with_calls(case, spliced(case.calls, index, *calls))


def _fewer_calls(case: OptimizerCase) -> Iterator[OptimizerCase]:
    if (count := len(case.calls)) > 1:
        yield with_calls(case, case.calls[: count // 2])
        yield from (_with_call(case, index) for index in reversed(range(count)))


def _plainer_setting(case: OptimizerCase) -> Iterator[OptimizerCase]:
    if case.scaler:
        yield replace(case, scaler=None)
    if case.layouts:
        yield replace(case, layouts=None)
    if not isinstance(spec := case.spec, RuleSpec):
        yield from (replace(case, spec=child) for child in leaf_specs(spec))
        return
    if spec.groups:
        yield replace(case, spec=replace(spec, groups=None))
    if isinstance(spec.options.get("lr"), Schedule):
        yield replace(case, spec=replace(spec, options={**spec.options, "lr": 0.5}))
    for dropped in spec.options:
        options = {name: value for name, value in spec.options.items() if name != dropped}
        yield replace(case, spec=replace(spec, options=options))


def _plainer_layouts(case: OptimizerCase) -> Iterator[OptimizerCase]:
    for k, pair in enumerate(case.layouts or ()):
        for side, layout in enumerate(pair):
            in_order = Layout(tuple(sorted(layout.order)), layout.steps)
            for plainer in (in_order, Layout(layout.order, (1,) * len(layout.order))):
                if plainer != layout:
                    of_param, of_grads = spliced(pair, side, plainer)
                    yield replace(case, layouts=spliced(case.layouts or (), k, (of_param, of_grads)))


def _fewer_params(case: OptimizerCase) -> Iterator[OptimizerCase]:
    everyone = list(range(len(case.params)))
    subsets = [everyone[part] for part in parts_of(len(everyone))]
    subsets += [list(spliced(everyone, k)) for k in everyone[1:-1] if len(everyone) <= FEW_PARAMS]
    if isinstance(case.spec, RuleSpec):
        yield from (_only(case, case.spec, kept) for kept in subsets)


def _only(case: OptimizerCase, spec: RuleSpec, kept: list[int]) -> OptimizerCase:
    groups, start = [], 0
    for size, lr in spec.groups or ():
        if left := sum(start <= k < start + size for k in kept):
            groups.append(GroupSpec(left, lr))
        start += size
    calls = [
        Call(call.name, tuple(grad for k, grad in enumerate(call.argument) if k in kept))
        if call.name in _WITH_GRADIENTS
        else call
        for call in case.calls
    ]
    spec, params = replace(spec, groups=tuple(groups) or None), tuple(case.params[k] for k in kept)
    layouts = case.layouts and tuple(case.layouts[k] for k in kept)
    return with_calls(case, calls, spec=spec, params=params, layouts=layouts)


def _narrower(case: OptimizerCase) -> Iterator[OptimizerCase]:
    def cut(axis: int, part: slice, x: Array) -> Array:
        return x[(slice(None),) * axis + (part,)] if x.ndim > axis else x

    for k, param in enumerate(case.params[:FEW_PARAMS]):
        for axis, extent in enumerate(param.shape):
            yield from (with_tensors(case, partial(cut, axis, part), k) for part in parts_of(extent))
        if param.ndim > 1:
            yield with_tensors(case, np.ravel, k)


def _plainer_numbers(case: OptimizerCase) -> Iterator[OptimizerCase]:
    for k, param in enumerate(case.params):
        for value in plainer_wholes(param):
            yield replace(case, params=spliced(case.params, k, value))
    if _is_steady(case):  # That may be what the fault needs, so the steps change together.
        for grads in plainer_slots(case.calls[0].argument, plainer_wholes):
            yield with_calls(case, [Call("grads", grads)] * len(case.calls))
        return
    for index, call in enumerate(case.calls):
        if call.name in _WITH_GRADIENTS:
            for grads in plainer_slots(call.argument, plainer_wholes):
                yield _with_call(case, index, Call(call.name, grads))


_SMALLER = (_fewer_calls, _plainer_setting, _fewer_params, _plainer_layouts, _narrower)
PASSES = (*_SMALLER, _plainer_numbers, *_SMALLER)
