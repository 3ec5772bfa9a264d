"""What every optimizer can do. Each call is written once, over the tree of optimizers below this one."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from types import MappingProxyType
from typing import Self, TypeAlias

from numpy.typing import ArrayLike

from tapelaws.engine import _native
from tapelaws.engine._native import DeviceArray, Parameter
from tapelaws.engine.optim.learning_rates import Calls, LearningRate, Rate, rate_of
from tapelaws.engine.optim.naming import Named, Parameters, named, united
from tapelaws.engine.optim.stateful import Stateful
from tapelaws.engine.optim.table import Table
from tapelaws.model.ranges import learning_rate, number
from tapelaws.model.refusals import InvalidArgument, UnknownGroup, UnknownParameter, located, no_such
from tapelaws.model.states import OptimizerState, State
from tapelaws.ops.foreign import require_no_bools

Offered: TypeAlias = Mapping[str, DeviceArray]
Change: TypeAlias = Callable[[], None]
"""The last part of a call, which cannot fail."""


class Optimizer(Stateful):
    """The base of the optimizers and of `MultiOptimizer`. A call that is refused changes nothing."""

    _step_count = 0

    @abstractmethod
    def _named(self) -> Named: ...
    @abstractmethod
    def _family(self) -> Iterator["Optimizer"]: ...
    @abstractmethod
    def _tables(self) -> list[Table]: ...
    @abstractmethod
    def _state(self, copy: bool) -> OptimizerState: ...
    @abstractmethod
    def _adopt(self, parameters: Named, undo: ExitStack) -> None:
        """Takes in those that are new here, and leaves in `undo` how to let them go again."""

    @abstractmethod
    def _route(self, offered: Offered, undo: ExitStack) -> list[Offered]:
        """The share of each table. `offered` names only parameters that are here."""

    @abstractmethod
    def _plan_init(self, parameters: Named) -> list[Change]: ...
    @abstractmethod
    def _plan_load(self, state: State, parameters: Named, step_count: int | None) -> list[Change]: ...

    def __copy__(self) -> Self:
        """As in PyTorch, it shares the parameters and their buffers. So it must share the step count too."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__
        return twin

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return MappingProxyType(self._named())

    @property
    def step_count(self) -> int:
        """How many steps have been taken, with or without gradients."""
        return self._step_count

    @property
    def lr(self) -> float:
        """The learning rate of the first group. Under a schedule, that of the latest step."""
        return self._tables()[0].rates[0].lr

    def init(self, params: Parameters) -> None:
        """Make these the parameters, each with fresh state. Learning rates and `step_count` stay."""
        _make(self._plan_init(named(params)))

    def preflight(self) -> None:
        """Refuse now if a learning rate of the next step would be refused."""
        self._next_rates()

    def step(self) -> None:
        """Update each parameter that has a gradient. The others are left wholly alone."""
        gradients = ((name, _native.own_gradient(parameter)) for name, parameter in self._named().items())
        self._apply({name: gradient for name, gradient in gradients if gradient is not None}, self._named())

    def apply_gradients(
        self, gradients: Mapping[str, ArrayLike | None], params: Parameters | None = None
    ) -> None:
        """A step with these gradients in place of the parameters' own. Those of `params` that are new here
        join, in their order and with fresh state."""
        if not isinstance(gradients, Mapping):
            raise InvalidArgument(f"expected a dict of gradients by name, not {type(gradients).__name__}")
        known = self._named() if params is None else united([self._named(), named(params)], may_overlap=True)
        offered = {}
        for name, gradient in gradients.items():
            if name not in known:
                raise UnknownParameter(no_such("parameter", name, known))
            if gradient is not None:
                with located(f"parameter {name!r}"):
                    offered[name] = _native.gradient_for(known[name], gradient)
        self._apply(offered, known)

    def _apply(self, offered: Offered, known: Named) -> None:
        rates = self._next_rates()
        with ExitStack() as undo:
            self._adopt(known, undo)
            shares = [
                [(table.positions[name], gradient) for name, gradient in share.items()]
                for table, share in zip(self._tables(), self._route(offered, undo), strict=True)
            ]
            self._commit(rates, shares)
            undo.pop_all()

    def _next_rates(self) -> list[list[Rate]]:
        calls: Calls = {}
        for table in self._tables():
            for rate in table.rates:
                rate.remember(calls)
        return [[rate.after_step(calls) for rate in table.rates] for table in self._tables()]

    def _commit(
        self, rates: list[list[Rate]], shares: Sequence[list[tuple[int, DeviceArray]] | None]
    ) -> None:
        """A share of None stands for the gradients that the table's parameters hold themselves."""
        work = list(zip(self._tables(), rates, shares, strict=True))
        _native.step([(table.updater, [rate.lr for rate in new], share) for table, new, share in work])
        for table, new, _ in work:
            table.rates = new
        for optimizer in self._family():
            optimizer._step_count += 1

    def zero_grad(self) -> None:
        """Make every gradient absent, which is not the same as zero."""
        for parameter in self._named().values():
            parameter.grad = None

    def set_lr(self, lr: LearningRate) -> None:
        """Set the learning rate of every group. A schedule starts from its step 0."""
        rate = rate_of(lr, {})
        for table in self._tables():
            table.set_rates([rate] * len(table.rates), rate.lr)

    def set_group_lr(self, group: int, lr: LearningRate) -> None:
        """Set one group's learning rate. Without groups there is just group 0; a tree numbers its groups in
        order."""
        require_no_bools("group", group)
        places = [(table, index) for table in self._tables() for index in range(len(table.rates))]
        if not hasattr(group, "__index__") or not 0 <= operator.index(group) < len(places):
            raise UnknownGroup(f"there is no group {group!r}: the groups are 0 to {len(places) - 1}")
        table, index = places[group]
        table.set_rates([*table.rates[:index], rate_of(lr, {}), *table.rates[index + 1 :]], table.base_lr)

    def scale_lr(self, factor: float) -> None:
        """Multiply each group's own learning rate, and under a schedule all its later learning rates too."""
        factor = number("factor", factor)
        planned = []
        for table in self._tables():
            rates = [rate.scaled(factor) for rate in table.rates]
            planned.append((table, rates, table.base_lr and learning_rate(table.base_lr * factor)))
        for table, rates, base_lr in planned:
            table.set_rates(rates, base_lr)

    @abstractmethod
    def reset_state(self) -> None:
        """Clear the buffers and the step counts. Learning rates, and positions in schedules, stay."""

    def _restore(self, state: State) -> None:
        _make(self._plan_load(state, self._named(), None))

    def _first_kind(self) -> str:
        return self._tables()[0].rule.name


def _make(changes: list[Change]) -> None:
    for change in changes:
        change()
