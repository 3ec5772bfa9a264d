"""Routes each gradient to one of several optimizers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, TypeAlias

from tapelaws.engine import _native
from tapelaws.engine._native import DeviceArray
from tapelaws.engine.optim.base import Change, Offered, Optimizer
from tapelaws.engine.optim.naming import Named, Parameters, newcomers, united
from tapelaws.engine.optim.on_device import OnDevice
from tapelaws.engine.optim.table import Table
from tapelaws.model.fitting import wrong_kind
from tapelaws.model.refusals import InvalidArgument, StateMismatch
from tapelaws.model.states import Child, RoutedState, State

Filter: TypeAlias = Callable[[str, Any], object]


class MultiOptimizer(Optimizer):
    """N optimizers and N - 1 filters of a name and a gradient. The first filter that accepts decides, and the
    last optimizer takes what none does. Its parameters are `params`, or else those of the optimizers."""

    def __init__(
        self,
        optimizers: Iterable[Optimizer],
        filters: Iterable[Filter] = (),
        params: Parameters | None = None,
    ) -> None:
        if not isinstance(optimizers, Iterable) or not isinstance(filters, Iterable):
            raise InvalidArgument("expected a list of optimizers and a list of filters")
        self._children, self._filters = tuple(optimizers), tuple(filters)
        if len(self._filters) != len(self._children) - 1:
            raise InvalidArgument(
                "there must be one optimizer more than there are filters, "
                f"not {len(self._children)} and {len(self._filters)}"
            )
        are_optimizers = all(isinstance(child, Optimizer) for child in self._children)
        if not (are_optimizers and all(map(callable, self._filters))):
            raise InvalidArgument(
                "expected optimizers, and filters that are functions of a name and a gradient"
            )
        family = list(self._family())
        if len(set(family)) < len(family):
            raise InvalidArgument("one optimizer appears twice in the tree")
        if params is None:
            self._parameters = united((child._named() for child in self._children), may_overlap=True)
        else:
            self.init(params)

    @property
    def optimizers(self) -> tuple[Optimizer, ...]:
        return self._children

    def reset_state(self) -> None:
        for child in self._children:
            child.reset_state()
        self._step_count = 0

    def _named(self) -> Named:
        return self._parameters

    def _family(self) -> Iterator[Optimizer]:
        yield self
        for child in self._children:
            yield from child._family()

    def _tables(self) -> list[Table]:
        return [table for child in self._children for table in child._tables()]

    def _state(self, copy: bool) -> RoutedState:
        children = [
            Child(child._state(copy), list(child._named()), child.step_count) for child in self._children
        ]
        return RoutedState(self._step_count, children)

    def _packed(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {
            "optimizers": attributes.pop("_children"),
            "filters": attributes.pop("_filters"),
            "parameters": attributes.pop("_parameters"),
            "step_count": attributes.pop("_step_count", 0),
        }

    def _unpack(self, packed: dict[str, Any]) -> None:
        self._children, self._filters = packed["optimizers"], packed["filters"]
        self._parameters, self._step_count = packed["parameters"], packed["step_count"]

    def _split(self, offered: Offered) -> list[dict[str, DeviceArray]]:
        shares: list[dict[str, DeviceArray]] = [{} for _ in self._children]
        for name, gradient in offered.items():
            array = gradient.array if gradient.on_host else OnDevice(gradient)
            accepting = (index for index, accepts in enumerate(self._filters) if accepts(name, array))
            shares[next(accepting, -1)][name] = gradient
        return shares

    def _adopt(self, parameters: Named, undo: ExitStack) -> None:
        if new := newcomers(self._parameters, parameters):
            undo.callback(self._becoming(self._parameters, self._step_count))
            self._parameters = self._parameters | new

    def _route(self, offered: Offered, undo: ExitStack) -> list[Offered]:
        parts = []
        for child, share in zip(self._children, self._split(offered), strict=True):
            child._adopt({name: self._parameters[name] for name in share}, undo)
            parts += child._route(share, undo)
        return parts

    def _plan_init(self, parameters: Named) -> list[Change]:
        values = {name: _native.value_for_routing(parameter) for name, parameter in parameters.items()}
        changes = [self._becoming(parameters, self._step_count)]
        for child, share in zip(self._children, self._split(values), strict=True):
            changes += child._plan_init({name: parameters[name] for name in share})
        return changes

    def _plan_load(self, state: State, parameters: Named, step_count: int | None) -> list[Change]:
        if not isinstance(state, RoutedState):
            error = wrong_kind(state, "MultiOptimizer")
            raise StateMismatch(f"{error}; if a MultiOptimizer wrote it, its extras file is missing")
        if len(state.children) != len(self._children):
            raise StateMismatch(
                f"the state is of {len(state.children)} optimizers, but there are {len(self._children)}"
            )
        changes = [self._becoming(parameters, state.step_count)]
        for child, stored in zip(self._children, state.children, strict=True):
            if missing := [name for name in stored.names if name not in parameters]:
                raise StateMismatch(
                    f"the state has a parameter {missing[0]!r}, which this optimizer has not been given"
                )
            changes += child._plan_load(
                stored.state, {name: parameters[name] for name in stored.names}, stored.step_count
            )
        return changes

    def _becoming(self, parameters: Named, step_count: int) -> Change:
        def change() -> None:
            self._parameters, self._step_count = parameters, step_count

        return change

    def __repr__(self) -> str:
        return f"MultiOptimizer({list(self._children)!r})"
