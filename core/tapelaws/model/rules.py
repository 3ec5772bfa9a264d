"""The table of optimizer rules: their options, each dialect's defaults, and what they keep."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tapelaws.model.ranges import number
from tapelaws.model.refusals import InvalidArgument, Unsupported, no_such

Options: TypeAlias = Mapping[str, Any]
DIALECTS = ("torch", "flodl", "optax", "mlx")


@dataclass(frozen=True)
class Rule:
    name: str
    title: str
    lr: float
    defaults: Options
    """PyTorch's. The type of a default is the type of its option."""
    dialects: Mapping[str, Options]
    """How each other framework that has the rule differs."""
    buffers: tuple[str, ...]
    counts_steps: bool
    extra: Mapping[str, str] = field(default_factory=dict)
    """An option that adds one more buffer, and that buffer."""


_COMMON = {"weight_decay": 0.0, "maximize": False}
_MOMENTS = {**_COMMON, "betas": (0.9, 0.999), "eps": 1e-8}
_ADAM = {**_MOMENTS, "amsgrad": False, "bias_correction": True, "maximum_of_corrected": False}
_ADAM_DIALECTS: Mapping[str, Options] = {
    "flodl": {},
    "optax": {"maximum_of_corrected": True},
    "mlx": {"bias_correction": False},
}

RULES: Mapping[str, Rule] = {
    rule.name: rule
    for rule in (
        Rule(
            "sgd",
            "SGD",
            lr=1e-3,
            defaults={**_COMMON, "momentum": 0.0, "dampening": 0.0, "nesterov": False, "dampen_first": False},
            dialects={"flodl": {}, "optax": {}, "mlx": {"dampen_first": True}},
            buffers=("velocity",),
            counts_steps=False,
        ),
        Rule(
            "adam",
            "Adam",
            lr=1e-3,
            defaults={**_ADAM, "decoupled_weight_decay": False},
            dialects=_ADAM_DIALECTS,
            buffers=("m", "v"),
            counts_steps=True,
            extra={"amsgrad": "maximum"},
        ),
        Rule(
            "adamw",
            "AdamW",
            lr=1e-3,
            defaults={**_ADAM, "weight_decay": 0.01},
            dialects={**_ADAM_DIALECTS, "optax": {**_ADAM_DIALECTS["optax"], "weight_decay": 1e-4}},
            buffers=("m", "v"),
            counts_steps=True,
            extra={"amsgrad": "maximum"},
        ),
        Rule(
            "rmsprop",
            "RMSprop",
            lr=1e-2,
            defaults={
                **_COMMON,
                "alpha": 0.99,
                "eps": 1e-8,
                "momentum": 0.0,
                "centered": False,
                "eps_inside_root": False,
                "momentum_after_lr": False,
            },
            dialects={
                "flodl": {},
                "optax": {"alpha": 0.9, "eps_inside_root": True, "momentum_after_lr": True},
                "mlx": {},
            },
            buffers=("v", "velocity"),
            counts_steps=False,
            extra={"centered": "mean"},
        ),
        Rule(
            "adagrad",
            "Adagrad",
            lr=1e-2,
            defaults={
                **_COMMON,
                "eps": 1e-10,
                "lr_decay": 0.0,
                "initial_accumulator_value": 0.0,
                "eps_inside_root": False,
            },
            dialects={
                "flodl": {},
                "optax": {"eps": 1e-7, "initial_accumulator_value": 0.1, "eps_inside_root": True},
                "mlx": {"eps": 1e-8},
            },
            buffers=("sum",),
            counts_steps=True,
        ),
        Rule(
            "radam",
            "RAdam",
            lr=1e-3,
            defaults={**_MOMENTS, "decoupled_weight_decay": False, "eps_after_correction": False},
            dialects={"flodl": {"eps_after_correction": True}, "optax": {"eps_after_correction": True}},
            buffers=("m", "v"),
            counts_steps=True,
        ),
        Rule(
            "nadam",
            "NAdam",
            lr=2e-3,
            defaults={
                **_MOMENTS,
                "decoupled_weight_decay": False,
                "momentum_decay": 4e-3,
                "momentum_schedule": True,
            },
            dialects={"flodl": {"momentum_schedule": False}, "optax": {"momentum_schedule": False}},
            buffers=("m", "v"),
            counts_steps=True,
        ),
    )
}


def full_options(rule: Rule, dialect: str, given: Options) -> dict[str, Any]:
    """Every option of `rule` but the rate: as given, or else as the dialect has it."""
    if dialect not in DIALECTS:
        raise InvalidArgument(no_such("dialect", dialect, DIALECTS))
    if dialect != "torch" and dialect not in rule.dialects:
        raise Unsupported(f"{dialect} has no {rule.title}")
    for name in given:
        if name not in rule.defaults:
            raise InvalidArgument(no_such(f"option of {rule.title}", name, ["lr", *rule.defaults]))
    chosen = {**rule.defaults, **rule.dialects.get(dialect, {}), **given}
    options = {name: _checked(name, value, rule.defaults[name]) for name, value in chosen.items()}
    if options.get("nesterov") and (options["momentum"] == 0 or options["dampening"] != 0):
        raise InvalidArgument("nesterov needs a momentum above 0 and no dampening")
    return options


def _checked(name: str, value: Any, default: object) -> object:
    if isinstance(default, bool):
        if not isinstance(value, bool | np.bool_):
            raise InvalidArgument(f"{name} must be true or false, not {value!r}")
        return bool(value)
    if isinstance(default, tuple):
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise InvalidArgument(f"{name} must be two numbers, not {value!r}")
        return tuple(number(f"each of {name}", beta, below=1) for beta in value)
    return number(name, value, most=1 if name == "alpha" else math.inf)
