"""One class for each optimizer. The options have PyTorch's names, and default as the dialect does."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, ClassVar

from tapelaws.engine.optim.base import Change, Offered, Optimizer
from tapelaws.engine.optim.learning_rates import Calls, LearningRate, rate_of
from tapelaws.engine.optim.naming import Named, Parameters, groups_of, newcomers
from tapelaws.engine.optim.table import Table
from tapelaws.model.fitting import wrong_kind
from tapelaws.model.optimizers import OPTIMIZERS, OptimizerRecord, default_lr, full_options
from tapelaws.model.states import LeafState, State


class LeafOptimizer(Optimizer):
    _rule: ClassVar[OptimizerRecord]

    def __init_subclass__(cls) -> None:
        """A class is its record's by its name. A user's own subclass inherits one."""
        if cls.__module__ == __name__:
            cls._rule = OPTIMIZERS[cls.__name__.lower()]

    def __init__(
        self,
        params: Parameters | Iterable[Mapping[str, Any]] = (),
        lr: LearningRate | None = None,
        *,
        dialect: str = "torch",
        **options: Any,
    ) -> None:
        """`params` is a dict by name, a list, or a list of groups such as `{"params": ..., "lr": 0.1}`."""
        groups, grouped = groups_of(params)
        options, calls = full_options(self._rule, dialect, options), Calls()
        default = rate_of(default_lr(self._rule, dialect) if lr is None else lr, calls)
        rates = [default if own is None else rate_of(own, calls) for _, own in groups]
        scheduled = any(rate.schedule is not None for rate in rates)
        self._table = Table(self._rule, options, rates, rates[0].lr if grouped else None, scheduled)
        for group, (parameters, _) in enumerate(groups):
            for name, parameter in parameters.items():
                self._table.add(name, parameter, group)

    def step(self) -> None:
        self._commit(self._next_rates(), [None])

    def zero_grad(self) -> None:
        self._table.updater.zero_grad()

    def reset_state(self) -> None:
        self._table, self._step_count = self._table.fresh(self._named()), 0

    def _named(self) -> Named:
        return self._table.parameters

    def _family(self) -> Iterator[Optimizer]:
        yield self

    def _tables(self) -> list[Table]:
        return [self._table]

    def _state(self, copy: bool) -> LeafState:
        return self._table.state(copy)

    def _packed(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {**attributes.pop("_table").packed(), "step_count": attributes.pop("_step_count", 0)}

    def _unpack(self, packed: dict[str, Any]) -> None:
        self._table, self._step_count = Table.unpacked(self._rule, packed), packed["step_count"]

    def _adopt(self, parameters: Named, undo: ExitStack) -> None:
        if new := newcomers(self._named(), parameters):
            undo.callback(self._table.truncate, len(self._named()))
        for name, parameter in new.items():
            self._table.add(name, parameter)

    def _route(self, offered: Offered, undo: ExitStack) -> list[Offered]:
        return [offered]

    def _plan_init(self, parameters: Named) -> list[Change]:
        return [self._becoming(self._table.fresh(parameters), self._step_count)]

    def _plan_load(self, state: State, parameters: Named, step_count: int | None) -> list[Change]:
        if not isinstance(state, LeafState) or state.rule != self._rule.name:
            raise wrong_kind(state, self._rule.title)
        table = self._table.loaded(state, parameters)
        if step_count is None:  # FDLO has no place for it, and no result depends on it.
            step_count = max([*(kept.steps for kept in state.kept), *(rate.position for rate in table.rates)])
        return [self._becoming(table, step_count)]

    def _becoming(self, table: Table, step_count: int) -> Change:
        def change() -> None:
            self._table, self._step_count = table, step_count

        return change

    def __repr__(self) -> str:
        return f"<{self._rule.title} of {len(self._named())} parameters, lr={self.lr!r}>"


class SGD(LeafOptimizer):
    """Options: `momentum`, `dampening`, `nesterov`, `weight_decay`, `maximize`."""


class Adam(LeafOptimizer):
    """Options: `betas`, `eps`, `amsgrad`, `weight_decay`, `decoupled_weight_decay`, `maximize`."""


class AdamW(LeafOptimizer):
    """Options: `betas`, `eps`, `amsgrad`, `weight_decay`, `maximize`."""


class RMSprop(LeafOptimizer):
    """Options: `alpha`, `eps`, `momentum`, `centered`, `weight_decay`, `maximize`."""


class Adagrad(LeafOptimizer):
    """Options: `eps`, `lr_decay`, `initial_accumulator_value`, `weight_decay`, `maximize`."""


class RAdam(LeafOptimizer):
    """Options: `betas`, `eps`, `weight_decay`, `decoupled_weight_decay`, `maximize`."""


class NAdam(LeafOptimizer):
    """Options: `betas`, `eps`, `momentum_decay`, `weight_decay`, `decoupled_weight_decay`, `maximize`."""


class Adadelta(LeafOptimizer):
    """Options: `rho`, `eps`, `weight_decay`, `maximize`."""


class Adamax(LeafOptimizer):
    """Options: `betas`, `eps`, `weight_decay`, `maximize`."""


class Lion(LeafOptimizer):
    """Options: `betas`, `weight_decay`, `maximize`."""


class Adafactor(LeafOptimizer):
    """Options: `beta2_decay`, `eps`, `d`, `weight_decay`, `maximize`."""


class Muon(LeafOptimizer):
    """For matrices. Options: `momentum`, `nesterov`, `ns_coefficients`, `ns_steps`, `eps`, `adjust_lr_fn`,
    `weight_decay`."""
