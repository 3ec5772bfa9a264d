"""Optimizer cases that are a little simpler than a given one."""

from collections.abc import Iterator
from dataclasses import replace

from tapelaws.checking.plainer import plainer_slots, plainer_wholes
from tapelaws.laws.readings import with_calls
from tapelaws.laws.twins import spliced
from tapelaws.model.optimizer_cases import Call, OptimizerCase, RuleSpec


def _with_call(case: OptimizerCase, index: int, *calls: Call) -> OptimizerCase:
    return with_calls(case, spliced(case.calls, index, *calls))


def _fewer_calls(case: OptimizerCase) -> Iterator[OptimizerCase]:
    return (_with_call(case, index) for index in reversed(range(len(case.calls))))


def _fewer_options(case: OptimizerCase) -> Iterator[OptimizerCase]:
    if isinstance(spec := case.spec, RuleSpec):
        for dropped in spec.options:
            options = {name: value for name, value in spec.options.items() if name != dropped}
            yield replace(case, spec=replace(spec, options=options))


def _plainer_numbers(case: OptimizerCase) -> Iterator[OptimizerCase]:
    for k, param in enumerate(case.params):
        for value in plainer_wholes(param):
            yield replace(case, params=spliced(case.params, k, value))
    for index, call in enumerate(case.calls):
        if call.name in ("grads", "apply"):
            for grads in plainer_slots(call.argument, plainer_wholes):
                yield _with_call(case, index, Call(call.name, grads))


PASSES = (_fewer_calls, _fewer_options, _plainer_numbers)
