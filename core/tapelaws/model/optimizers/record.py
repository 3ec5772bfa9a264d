"""All that tapelaws knows of one optimizer."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeAlias

from tapelaws.model.refusals import InvalidArgument, RankMismatch
from tapelaws.model.tensors import Array, Shape

OPTIMIZERS: dict[str, "OptimizerRecord"] = {}

Buffers: TypeAlias = dict[str, Array]
"""A step replaces the entries that it changes. An absent buffer counts as zeros."""
Options: TypeAlias = SimpleNamespace
Check: TypeAlias = Callable[[str, Any], Any]
"""Gives an option's value back as a plain one, or refuses it by its name."""
Step: TypeAlias = Callable[[Array, Array, Buffers, int, float, Options], Array]
"""From the parameter p, its gradient g, the buffers, the number t of this parameter's step, the learning rate
and the options o, the new parameter.

A Python float is a float64, computed once and rounded to the tensor's dtype where it meets the tensor.
Every NumPy operator is then one rounding an element. `o` also has the parameter's `dtype`, and the
specification's `real_power`, `sum(x, axes)`, which keeps the axes, and `matmul`; both are `fast`.
"""


@dataclass(eq=False)
class OptimizerRecord:
    title: str
    statement: str
    step: Step
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """PyTorch's options, which those of `ours` then join. The type of a default is the type of its option."""
    ours: Mapping[str, Any] = field(default_factory=dict)
    """The options that PyTorch lacks, for the points at which libraries differ."""
    dialects: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """How each other framework that has it differs, in its options and its `lr`."""
    buffers: tuple[str, ...] = ()
    lr: float = 1e-3
    checks: Mapping[str, Check] = field(default_factory=dict)
    """For the options of which the default's type does not say enough."""
    counts_steps: bool | str = True
    """Or the name of the option with which it does."""
    extra: Mapping[str, str] = field(default_factory=dict)
    """An option that adds one more buffer, and that buffer."""
    buffer_shapes: Callable[[Shape, Options], Mapping[str, Shape | None]] = lambda shape, o: {}
    """Those that are not the parameter's. None is a buffer that it does not have."""
    always_decouples: bool = False
    decays_itself: bool = False
    """Its step is given the parameter before any decoupled decay, and its textbook form returns the whole
    descent."""
    is_users: bool = False
    """It has only the options that it lists, and nothing comes before its step."""
    is_elementwise: bool = True
    needs_matrices: bool = False
    """Unless it has the option `any_rank`."""
    is_coarse: Callable[[Options, str], bool] = lambda o, arithmetic: False
    """Whether a step may have far fewer right bits than its dtype."""
    stored: tuple[str, ...] = ()
    """The options that a state file holds, in its order."""
    has_group_table: bool = True
    """In its state file. Otherwise the extras file holds the groups."""
    in_training: Mapping[str, Any] = field(default_factory=dict)
    values_to_try: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For its own options, the plainest first. There are general ones for weight_decay, betas and eps."""
    telling_values: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Most cases of a certificate have one of these, since under the default a case tells little."""
    shapes_to_try: Sequence[Shape] = ((3,), (), (2, 3), (17,))
    calls_to_try: int = 7
    as_published: Any = None
    on_balls: Any = None
    """Without it, the bound is derived from the step."""

    def __post_init__(self) -> None:
        self.name = self.title.lower()
        if self.name in OPTIMIZERS:
            raise InvalidArgument(f"there is already an optimizer {self.name!r}")
        first: dict[str, Any] = {} if self.is_users else {"weight_decay": 0.0, "maximize": False}
        general = {
            "decoupled_weight_decay": not (self.is_users or self.always_decouples),
            "decay_without_lr": not self.is_users,
            "shared_step_count": self.counts_steps,
        }
        ours = {name: False for name, applies in general.items() if applies} | {**self.ours}
        self.ours = {name: value for name, value in ours.items() if name not in self.defaults}
        self.defaults = {**first, **self.defaults, **self.ours}
        OPTIMIZERS[self.name] = self

    def textbook(self, direction: Callable[..., Any]) -> None:
        """Decorates `direction(g, t, state, o)`: the direction of descent as published, in mpmath."""
        self.as_published = direction

    def bound(self, descent: Callable[..., Any]) -> None:
        """Decorates `descent(BoundedStep)`: the ball around what the step takes off the parameter."""
        self.on_balls = descent

    def namespace(self, options: Mapping[str, Any]) -> Options:
        return Options(**{"decoupled_weight_decay": True, "shared_step_count": False, **options})

    def counts(self, options: Mapping[str, Any]) -> bool:
        return bool(options[self.counts_steps] if isinstance(self.counts_steps, str) else self.counts_steps)

    def takes_any_rank(self, options: Mapping[str, Any]) -> bool:
        return not self.needs_matrices or bool(options["any_rank"])

    def require_rank(self, name: str, shape: Shape, options: Mapping[str, Any]) -> None:
        if len(shape) != 2 and not self.takes_any_rank(options):
            raise RankMismatch(
                f"{self.title} takes matrices, and parameter {name!r} has shape {list(shape)}: "
                "route it to another optimizer with a MultiOptimizer, or give any_rank=True"
            )


def record(title: str, **given: Any) -> Callable[[Step], OptimizerRecord]:
    """Decorates the step, which comes after any weight decay. Its docstring is the statement."""
    return lambda step: OptimizerRecord(title, inspect.getdoc(step) or "", step, **given)
