"""Optimizer cases that are a little simpler than a given one."""

from collections.abc import Iterator
from dataclasses import replace

from tapelaws.checking.plainer import plainer_wholes
from tapelaws.laws.readings import with_calls
from tapelaws.model.optimizer_cases import Call, OptimizerCase, RuleSpec


def _with_call(case: OptimizerCase, index: int, *calls: Call) -> OptimizerCase:
    return with_calls(case, [*case.calls[:index], *calls, *case.calls[index + 1 :]])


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
            yield replace(case, params=(*case.params[:k], value, *case.params[k + 1 :]))
    for index, call in enumerate(case.calls):
        for k, grad in enumerate(call.argument if call.name in ("grads", "apply") else ()):
            for value in () if grad is None else plainer_wholes(grad):
                yield _with_call(
                    case, index, Call(call.name, (*call.argument[:k], value, *call.argument[k + 1 :]))
                )


PASSES = (_fewer_calls, _fewer_options, _plainer_numbers)
