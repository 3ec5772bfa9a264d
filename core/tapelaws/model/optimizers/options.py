"""An optimizer's options: what a dialect makes of them, and which values they may have."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tapelaws.model.optimizers.record import Check, OptimizerRecord
from tapelaws.model.ranges import count, number
from tapelaws.model.refusals import InvalidArgument, Unsupported, no_such

DIALECTS = ("torch", "flodl", "optax", "mlx", "keras")
ALL_OF_KERAS = {"decoupled_weight_decay": True, "shared_step_count": True}
"""Where an optimizer has these options."""
PITFALLS = {
    "shared_step_count": "a parameter that missed a step is corrected as if it had not",
    "eps_before_correction": "eps weighs more in the first steps",
    "decay_without_lr": "a decay that suits PyTorch is far too strong",
}
"""Conventions of some libraries that have been bugs in others, and what each does to a user."""

_IN_WORDS = {2: "two", 3: "three"}
fraction: Check = partial(number, most=1)
below_one: Check = partial(number, below=1)
any_number: Check = partial(number, least=-math.inf)


def floor(name: str, value: Any) -> float:
    """For a maximum, where which of two zeros wins would depend on the platform."""
    return abs(number(name, value))


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InvalidArgument(f"{name} must be true or false, not {value!r}")
    return bool(value)


def one_of(*choices: str | None) -> Check:
    def check(name: str, value: Any) -> Any:
        if not isinstance(value, str | None) or value not in choices:
            raise InvalidArgument(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
        return value

    return check


def several(*checks: Check) -> Check:
    def check(name: str, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple) or len(value) != len(checks):
            raise InvalidArgument(
                f"{name} must be {_IN_WORDS.get(len(checks), len(checks))} numbers, not {value!r}"
            )
        return tuple(each(f"each of {name}", part) for each, part in zip(checks, value, strict=True))

    return check


def _check_of(rule: OptimizerRecord, name: str) -> Check:
    match rule.defaults[name]:
        case _ if name in rule.checks:
            return rule.checks[name]
        case bool():
            return flag
        case int():
            return count
        case tuple(parts):
            return several(*[below_one if name == "betas" else any_number] * len(parts))
        case float(default):
            return any_number if default < 0 else number
    return one_of(*dict.fromkeys([rule.defaults[name], *rule.values_to_try.get(name, ())]))


def _differences(rule: OptimizerRecord, dialect: str) -> Mapping[str, Any]:
    if dialect not in DIALECTS:
        raise InvalidArgument(no_such("dialect", dialect, DIALECTS))
    if dialect != "torch" and rule.dialects and dialect not in rule.dialects:
        raise Unsupported(f"{dialect} has no {rule.title}")
    general = ALL_OF_KERAS if dialect == "keras" and rule.dialects else {}
    return {name: x for name, x in general.items() if name in rule.defaults} | {
        **rule.dialects.get(dialect, {})
    }


def default_lr(rule: OptimizerRecord, dialect: str) -> float:
    return float(_differences(rule, dialect).get("lr", rule.lr))


def full_options(rule: OptimizerRecord, dialect: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option but the learning rate: as given, or else as the dialect has it."""
    chosen = {**rule.defaults, **_differences(rule, dialect), **given}
    for name in given:
        if name not in rule.defaults:
            raise InvalidArgument(no_such(f"option of {rule.title}", name, ["lr", *rule.defaults]))
    options = {name: _check_of(rule, name)(name, chosen[name]) for name in rule.defaults}
    if (
        "dampening" in options
        and options.get("nesterov")
        and (options["dampening"] or not options["momentum"])
    ):
        raise InvalidArgument("nesterov needs a momentum above 0 and no dampening")
    return options
