"""All that tapelaws knows of one optimizer."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from tapelaws.model.ranges import number
from tapelaws.model.refusals import InvalidArgument, Unsupported, no_such
from tapelaws.model.tensors import Array

DIALECTS = ("torch", "flodl", "optax", "mlx")
OPTIMIZERS: dict[str, "OptimizerRecord"] = {}

Buffers: TypeAlias = dict[str, Array]
"""A step replaces the entries that it changes. An absent buffer counts as zeros."""
Options: TypeAlias = SimpleNamespace
Step: TypeAlias = Callable[[Array, Array, Buffers, int, float, Options], Array]
"""From the parameter p, its gradient g, the buffers, the number t of this parameter's step, the learning rate
and the options o, the new parameter. `o.real_power` is the specification's.

A Python float is a float64, computed once and rounded to the tensor's dtype where it meets the tensor.
Every NumPy operator is then one rounding an element.
"""


@dataclass(eq=False)
class OptimizerRecord:
    title: str
    statement: str
    step: Step
    defaults: Mapping[str, Any]
    """PyTorch's. The type of a default is the type of its option."""
    dialects: Mapping[str, Mapping[str, Any]]
    """How each other framework that has it differs."""
    buffers: tuple[str, ...]
    lr: float = 1e-3
    counts_steps: bool = True
    extra: Mapping[str, str] = field(default_factory=dict)
    """An option that adds one more buffer, and that buffer."""
    always_decouples: bool = False
    stored: tuple[str, ...] = ()
    """The options that a state file holds, in its order."""
    has_group_table: bool = True
    """In its FDLO file. Otherwise the extras file holds the groups."""
    in_training: Mapping[str, Any] = field(default_factory=dict)
    values_to_try: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For its own options, the plainest first. All share those of weight_decay, betas and eps."""
    calls_to_try: int = 7
    as_published: Any = None
    on_balls: Any = None

    def __post_init__(self) -> None:
        self.name = self.title.lower()
        self.defaults = {"weight_decay": 0.0, "maximize": False, **self.defaults}
        OPTIMIZERS[self.name] = self

    def textbook(self, direction: Callable[..., Any]) -> None:
        """Decorates `direction(g, t, state, o)`: the direction of descent as published, in mpmath."""
        self.as_published = direction

    def bound(self, descent: Callable[..., Any]) -> None:
        """Decorates `descent(BoundedStep)`: the ball around what the step takes off the parameter."""
        self.on_balls = descent

    def namespace(self, options: Mapping[str, Any]) -> Options:
        return Options(**{"decoupled_weight_decay": self.always_decouples, **options})


def optimizer(title: str, **given: Any) -> Callable[[Step], OptimizerRecord]:
    """Decorates the step, which comes after any weight decay. Its docstring is the statement."""
    return lambda step: OptimizerRecord(title, inspect.getdoc(step) or "", step, **given)


def full_options(rule: OptimizerRecord, dialect: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option but the learning rate: as given, or else as the dialect has it."""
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
