"""The reference optimizers. A call first works out all that it will change, and only then changes it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from tapelaws.model.fitting import require_fit, require_groups, require_schedules, wrong_kind
from tapelaws.model.optimizers import OPTIMIZERS, default_lr, full_options
from tapelaws.model.optimizers.parts import stepped
from tapelaws.model.optimizers.record import Buffers
from tapelaws.model.ranges import learning_rate, number
from tapelaws.model.refusals import DuplicateParameter, NotLeaf, UnknownGroup, UnknownParameter
from tapelaws.model.states import (
    Group,
    Kept,
    LeafState,
    Progress,
    RoutedState,
    State,
    settings_of,
    with_settings,
)
from tapelaws.model.tensors import Array, widened
from tapelaws.ops.foreign import require_no_bools
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.learning_rates import Rate
from tapelaws.reference.parameters import Parameter, gradients
from tapelaws.reference.scalars import real_power

Parameters: TypeAlias = Mapping[str, Parameter]
Grads: TypeAlias = Mapping[str, Array]

_FAST = Arithmetic("fast")
FUNCTIONS = {
    "real_power": real_power,
    "sum": lambda x, axes: np.expand_dims(_FAST.sum(np.asarray(x), axes), tuple(axes)),
    "matmul": _FAST.matmul,
}
"""What a step finds among its options."""


@dataclass(frozen=True)
class Member:
    """A parameter's place in an optimizer: its group, and what the optimizer keeps for it."""

    group: int
    steps: int = 0
    buffers: Mapping[str, Array] | None = None

    def kept(self, buffer_names: Sequence[str]) -> Kept:
        held = self.buffers or {}
        return Kept(
            self.steps, tuple(np.array(held[name]) if name in held else None for name in buffer_names)
        )


class Base:
    """Its attributes are replaced and never changed in place, so a shallow copy is enough to undo a call."""

    parameters: Parameters
    step_count = 0
    children: Sequence["Base"] = ()

    def family(self) -> Iterator["Base"]:
        yield self
        for child in self.children:
            yield from child.family()

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        before = [(one, dict(vars(one))) for one in (*self.family(), *self.parameters.values())]
        try:
            yield
        except Exception:
            for one, attributes in before:
                one.__dict__ = attributes
            raise

    def step(self) -> None:
        self.apply_gradients(gradients(self.parameters))

    def apply_gradients(self, grads: Grads) -> None:
        for name, grad in grads.items():
            if name not in self.parameters:
                raise UnknownParameter(f"no parameter is named {name!r}")
            self.parameters[name].fitted(grad)
        with self.all_or_nothing():
            self.preflight()
            self.update(grads, self.parameters)

    def zero_grad(self) -> None:
        for parameter in self.parameters.values():
            parameter.grad = None

    def init(self, parameters: Parameters) -> None:
        if not all(isinstance(parameter, Parameter) for parameter in parameters.values()):
            raise NotLeaf("an optimizer takes only parameters")
        if len(set(parameters.values())) < len(parameters):
            raise DuplicateParameter("a parameter is listed twice")
        with self.all_or_nothing():
            self.bind(parameters)

    def leaves(self) -> list["Optimizer"]:
        return [one for one in self.family() if isinstance(one, Optimizer)]

    def preflight(self) -> None:
        for leaf in self.leaves():
            for rate in leaf.rates:
                rate.after_step()

    @property
    def lr(self) -> float:
        return self.leaves()[0].rates[0].lr

    def set_lr(self, lr: float) -> None:
        rate = Rate.of(lr)
        for leaf in self.leaves():
            leaf.rates, leaf.base_lr = [rate] * len(leaf.rates), rate.lr

    def scale_lr(self, factor: float) -> None:
        factor = number("factor", factor)
        with self.all_or_nothing():
            for leaf in self.leaves():
                leaf.rates = [rate.scaled(factor) for rate in leaf.rates]
                if leaf.grouped:
                    leaf.base_lr = learning_rate(leaf.base_lr * factor)

    def set_group_lr(self, group: int, lr: float) -> None:
        require_no_bools("group", group)
        places = [(leaf, index) for leaf in self.leaves() for index in range(len(leaf.rates))]
        if not 0 <= group < len(places):
            raise UnknownGroup(f"there is no group {group}")
        leaf, index = places[group]
        leaf.rates = [*leaf.rates[:index], Rate.of(lr), *leaf.rates[index + 1 :]]

    def reset_state(self) -> None:
        for one in self.family():
            one.step_count = 0
        for leaf in self.leaves():
            leaf.members = {name: Member(member.group) for name, member in leaf.members.items()}

    def restore(self, state: State) -> None:
        with self.all_or_nothing():
            self.load(state)

    def bind(self, parameters: Parameters) -> None:
        """Make these the parameters, each with fresh state."""
        raise NotImplementedError

    def update(self, grads: Grads, known: Parameters) -> None:
        """One step. `known` has every parameter of the tree, since routing may bring a new one here."""
        raise NotImplementedError

    def snapshot(self) -> LeafState | RoutedState:
        raise NotImplementedError

    def load(self, state: State) -> None:
        raise NotImplementedError


class Optimizer(Base):
    def __init__(self, rule: str, params: Any, dialect: str, lr: Any = None, **options: Any) -> None:
        self.rule = OPTIMIZERS[rule]
        self.options = full_options(self.rule, dialect, options)
        default = Rate.of(default_lr(self.rule, dialect) if lr is None else lr)
        self.grouped = isinstance(params, list)
        groups = params if self.grouped else [{"params": params}]
        self.rates = [Rate.of(group["lr"]) if self.grouped else default for group in groups]
        self.base_lr = self.rates[0].lr
        """The learning rate that a state file keeps beside those of the groups. No step uses it."""
        self.had_schedule = any(rate.schedule for rate in self.rates)
        self.parameters = {name: p for group in groups for name, p in group["params"].items()}
        self.members = {name: Member(index) for index, group in enumerate(groups) for name in group["params"]}
        self.require_ranks()

    def require_ranks(self) -> None:
        for name, parameter in self.parameters.items():
            self.rule.require_rank(name, parameter.value.shape, self.options)

    def newcomer(self) -> Member:
        return Member(group=len(self.rates) - 1)

    def bind(self, parameters: Parameters) -> None:
        """A parameter keeps its group, and a new one joins the last."""
        groups = {name: self.members.get(name, self.newcomer()).group for name in parameters}
        self.members = {name: Member(groups[name]) for name in sorted(groups, key=groups.__getitem__)}
        self.parameters = {name: parameters[name] for name in self.members}
        self.require_ranks()

    def update(self, grads: Grads, known: Parameters) -> None:
        self.rates = [rate.after_step() for rate in self.rates]
        self.step_count += 1
        self.parameters = {**self.parameters, **{name: known[name] for name in grads}}
        self.members = {name: self.members.get(name, self.newcomer()) for name in self.parameters}
        self.require_ranks()
        if self.options.get("shared_step_count") and self.rule.counts(self.options):
            self.share_the_count(grads)
        for name, grad in grads.items():
            self.members = {**self.members, name: self.update_one(known[name], grad, self.members[name])}

    def share_the_count(self, grads: Grads) -> None:
        """All have come as far as the furthest, and those without a gradient count this step too."""
        steps = max((member.steps for member in self.members.values()), default=0)
        self.members = {
            name: replace(member, steps=steps + (name not in grads)) for name, member in self.members.items()
        }

    def update_one(self, parameter: Parameter, grad: Array, member: Member) -> Member:
        t, lr, dtype = member.steps + 1, self.rates[member.group].lr, parameter.value.dtype
        options = self.rule.namespace({**self.options, **FUNCTIONS, "dtype": dtype})
        kept = {name: widened(buffer) for name, buffer in (member.buffers or {}).items()}
        new = self.new_value(widened(parameter.value), widened(grad), kept, t, lr, options)
        parameter.value = np.asarray(new, dtype)
        kept = {name: np.asarray(buffer, dtype) for name, buffer in kept.items()}
        return Member(member.group, t if self.rule.counts(self.options) else 0, kept)

    def new_value(self, p: Array, g: Array, kept: Buffers, t: int, lr: float, o: SimpleNamespace) -> Array:
        return stepped(self.rule, p, g, kept, t, lr, o)

    def snapshot(self) -> LeafState:
        extra = [buffer for option, buffer in self.rule.extra.items() if self.options[option]]
        buffer_names = [*self.rule.buffers, *extra]
        kept = [member.kept(buffer_names) for member in self.members.values()]
        ends = [sum(m.group <= index for m in self.members.values()) for index in range(len(self.rates))]
        starts = [0, *ends[:-1]]
        groups = [
            Group(rate.lr, start, end) for rate, start, end in zip(self.rates, starts, ends, strict=True)
        ]
        schedules = [Progress(rate.position, rate.factor) if rate.schedule else None for rate in self.rates]
        return LeafState(
            self.rule.name,
            self.base_lr if self.grouped else self.rates[0].lr,
            settings_of(self.rule.name, self.options),
            kept,
            groups if self.grouped else [],
            bool(extra),
            schedules if self.had_schedule else None,
        )

    def load(self, state: State) -> None:
        if not isinstance(state, LeafState) or state.rule != self.rule.name:
            raise wrong_kind(state, self.rule.title)
        described = [(name, p.value.shape, p.value.dtype.name) for name, p in self.parameters.items()]
        require_fit(state, self.options, described)
        require_groups(state, self.grouped)
        require_schedules(state, [rate.schedule is not None for rate in self.rates])
        groups = state.groups or [Group(state.lr, 0, len(state.kept))]
        self.options = full_options(self.rule, "torch", with_settings(self.options, state.settings))
        self.grouped, self.base_lr = bool(state.groups), state.lr
        self.had_schedule = state.schedules is not None
        self.rates = [self.stored_rate(state, index, group.lr) for index, group in enumerate(groups)]
        self.members = {}
        for position, (name, kept) in enumerate(zip(self.parameters, state.kept, strict=True)):
            group = sum(earlier.end <= position for earlier in groups)
            stored = zip(state.buffer_names(), kept.buffers, strict=True)
            buffers = {buffer: np.array(held) for buffer, held in stored if held is not None}
            self.members[name] = Member(group, kept.steps, buffers)
        # A state file has no count of its own, so the furthest that anything has got stands for it.
        self.step_count = max([kept.steps for kept in state.kept] + [rate.position for rate in self.rates])

    def stored_rate(self, state: LeafState, group: int, lr: float) -> Rate:
        """The position in a schedule is stored. The schedule itself is this optimizer's."""
        if state.schedules and (progress := state.schedules[group]):
            return Rate(lr, self.rates[group].schedule, progress.position, progress.factor)
        return Rate.of(lr)
