"""One optimizer's parameters, groups and state. It is replaced as a whole, so a refused change leaves no
trace."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tapelaws.engine import _native
from tapelaws.engine._native import Parameter
from tapelaws.engine.optim.learning_rates import Rate
from tapelaws.engine.optim.naming import Named
from tapelaws.formats import extras
from tapelaws.model.fitting import require_fit, require_groups, require_schedules
from tapelaws.model.optimizers import OptimizerRecord, full_options
from tapelaws.model.ranges import learning_rate, number
from tapelaws.model.states import Group, Kept, LeafState, Progress, settings_of, with_settings

FRESH = Kept(0, ())
EXTRA_SLOT = 2
"""Of the native updater's three slots for buffers, the last is for an optimizer's extra one."""


@dataclass
class Table:
    rule: OptimizerRecord
    options: dict[str, Any]
    rates: Sequence[Rate]
    base_lr: float | None
    """The learning rate that a state file keeps beside those of the groups. None if there are no groups."""
    has_had_schedule: bool

    parameters: Named = field(init=False, default_factory=dict)
    positions: dict[str, int] = field(init=False, default_factory=dict)
    groups: list[int] = field(init=False, default_factory=list)
    """The group of the parameter at each position."""
    updater: _native.Updater = field(init=False)

    def __post_init__(self) -> None:
        self.updater = _native.Updater(self.rule.name, self.options)

    def add(self, name: str, parameter: Parameter, group: int | None = None, kept: Kept = FRESH) -> None:
        """A parameter without a group joins the last."""
        self.rule.require_rank(name, parameter.shape, self.options)
        group = len(self.rates) - 1 if group is None else group
        plain = len(self.rule.buffers)
        buffers = [*kept.buffers[:plain], *[None] * (EXTRA_SLOT - plain), *kept.buffers[plain:]]
        self.updater.add(parameter, group, kept.steps, buffers)
        self.positions[name], self.parameters[name] = len(self.groups), parameter
        self.groups.append(group)

    def truncate(self, size: int) -> None:
        self.updater.truncate(size)
        for name in list(self.parameters)[size:]:
            del self.parameters[name], self.positions[name]
        del self.groups[size:]

    def fresh(self, parameters: Named) -> "Table":
        """The same settings and no state. A parameter keeps its group, or else takes its namesake's."""
        table, last = replace(self), len(self.rates) - 1
        by_identity = dict(zip(map(id, self.parameters.values()), self.groups, strict=True))
        by_name = dict(zip(self.parameters, self.groups, strict=True))
        groups = {name: by_identity.get(id(p), by_name.get(name, last)) for name, p in parameters.items()}
        for name in sorted(groups, key=groups.__getitem__):
            table.add(name, parameters[name], groups[name])
        return table

    def set_rates(self, rates: Sequence[Rate], base_lr: float | None) -> None:
        self.rates, self.base_lr = rates, None if self.base_lr is None else base_lr
        self.has_had_schedule |= any(rate.schedule is not None for rate in rates)

    def state(self, copy: bool) -> LeafState:
        has_extra = any(self.options[option] for option in self.rule.extra)
        slots = [*range(len(self.rule.buffers)), *([EXTRA_SLOT] if has_extra else [])]
        kept = [self._kept(position, slots, copy) for position in range(len(self.groups))]
        schedules = [
            None if rate.schedule is None else Progress(rate.position, rate.factor) for rate in self.rates
        ]
        return LeafState(
            self.rule.name,
            self.rates[0].lr if self.base_lr is None else self.base_lr,
            settings_of(self.rule.name, self.options),
            kept,
            [] if self.base_lr is None else self._stored_groups(),
            has_extra,
            schedules if self.has_had_schedule else None,
        )

    def _kept(self, position: int, slots: Sequence[int], copy: bool) -> Kept:
        steps, held = self.updater.kept(position)
        buffers = (held[slot] for slot in slots)
        return Kept(steps, tuple(np.array(one) if copy and one is not None else one for one in buffers))

    def _stored_groups(self) -> list[Group]:
        sizes = [self.groups.count(group) for group in range(len(self.rates))]
        bounds = pairwise(accumulate(sizes, initial=0))
        return [Group(rate.lr, start, end) for rate, (start, end) in zip(self.rates, bounds, strict=True)]

    def loaded(self, state: LeafState, parameters: Named) -> "Table":
        require_fit(state, self.options, [(name, p.shape, p.dtype.name) for name, p in parameters.items()])
        require_groups(state, self.base_lr is not None)
        require_schedules(state, [rate.schedule is not None for rate in self.rates])
        groups = state.groups or [Group(state.lr, 0, len(parameters))]
        options = full_options(self.rule, "torch", with_settings(self.options, state.settings))
        base_lr = learning_rate(state.lr, "the stored one is") if state.groups else None
        table = Table(
            self.rule, options, list(self._rates_from(state, groups)), base_lr, state.schedules is not None
        )
        numbers = (index for index, group in enumerate(groups) for _ in range(group.start, group.end))
        for (name, parameter), group, kept in zip(parameters.items(), numbers, state.kept, strict=True):
            table.add(name, parameter, group, kept)
        return table

    def packed(self) -> dict[str, Any]:
        """The content of its state files, and all that loading those takes for granted."""
        return {
            "files": extras.encode(self.state(copy=False)),
            "parameters": dict(self.parameters),
            "options": dict(self.options),
            "schedules": [(rate.schedule, list(rate.upcoming)) for rate in self.rates],
        }

    @staticmethod
    def unpacked(rule: OptimizerRecord, packed: dict[str, Any]) -> "Table":
        state = extras.decode(*packed["files"])
        assert isinstance(state, LeafState)
        rates = [Rate(0, schedule) for schedule, _ in packed["schedules"]]
        empty = Table(rule, full_options(rule, "torch", packed["options"]), rates, None, False)
        table = empty.loaded(state, packed["parameters"])
        # A schedule is asked once for each step, and one with a state of its own would show a second call.
        for rate, (_, upcoming) in zip(table.rates, packed["schedules"], strict=True):
            rate.upcoming.extend(upcoming)
        return table

    def _rates_from(self, state: LeafState, groups: Sequence[Group]) -> Iterable[Rate]:
        for index, group in enumerate(groups):
            lr = learning_rate(group.lr, "the stored one is")
            if state.schedules and (progress := state.schedules[index]):
                yield Rate(
                    lr, self.rates[index].schedule, progress.position, number("the factor", progress.factor)
                )
            else:
                yield Rate(lr)
