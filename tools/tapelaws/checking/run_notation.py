"""Writes an optimizer case the way a person would: `SGD(lr=0.5);  params [1.0];  0: grads [2.0]`."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from tapelaws.checking.notation import abridged, show_tensor
from tapelaws.model.optimizer_cases import (
    Call,
    Filter,
    GroupSpec,
    OptimizerCase,
    RoutedSpec,
    RuleSpec,
    Schedule,
)
from tapelaws.model.optimizers import OPTIMIZERS


def run_statements(case: OptimizerCase) -> list[str]:
    others = {"GradScaler": case.scaler, "Plateau": case.plateau}
    setup = [
        _show(case.spec),
        *(f"{name}({_show(settings)})" for name, settings in others.items() if settings),
    ]
    calls = []
    for text, alike in groupby(enumerate(map(_show, case.calls)), key=itemgetter(1)):
        first, *later = (number for number, _ in alike)
        calls.append(f"{first} to {later[-1]}: {text}" if later else f"{first}: {text}")
    for k, pair in enumerate(case.layouts or ()):
        for whose, layout in zip(("parameter", "gradient"), pair, strict=True):
            if layout.is_permuted or layout.has_gaps:
                setup.append(f"{whose} {k} has order={list(layout.order)} steps={list(layout.steps)}")
    return [*setup, f"params {_show(case.params)}", *abridged(calls, "calls")]


def _show(value: Any) -> str:
    match value:
        case np.ndarray():
            return show_tensor(value)
        case RuleSpec(rule, options, dialect, groups):
            shown = dict(options)
            if dialect != "torch":
                shown["dialect"] = dialect
            if groups:
                shown["groups"] = groups
            return f"{OPTIMIZERS[rule].title}({_show(shown)})"
        case RoutedSpec(children, filters):
            return f"MultiOptimizer({_show(children)}, {_show(filters)})"
        case Schedule(name, arguments):
            return f"{name}({_show(arguments)})"
        case GroupSpec(size, lr):
            return f"{size} at {_show(lr)}"
        case Call(name, argument) | Filter(name, argument):
            return name if argument is True else f"{name} {_show(argument)}"
        case Mapping():
            return ", ".join(f"{key}={_show(member)}" for key, member in value.items())
        case tuple() | list():
            return f"[{', '.join(map(_show, value))}]"
    return "none" if value is None else str(value)
