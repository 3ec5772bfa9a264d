"""The reference MultiOptimizer."""

from collections.abc import Callable, Sequence

from tapelaws.model.fitting import wrong_kind
from tapelaws.model.refusals import InvalidArgument, StateMismatch
from tapelaws.model.states import Child, RoutedState, State
from tapelaws.model.tensors import Array
from tapelaws.reference.optimizers import Base, Grads, Parameters


class MultiOptimizer(Base):
    def __init__(
        self, children: Sequence[Base], filters: Sequence[Callable[[str, Array], bool]], params: Parameters
    ) -> None:
        if len(filters) != len(children) - 1:
            raise InvalidArgument("there must be one optimizer more than there are filters")
        self.children, self.filters, self.parameters = children, filters, {}
        self.init(params)

    def route(self, name: str, array: Array) -> int:
        """The first filter that accepts decides, and the last child takes what none does."""
        for index, accepts in enumerate(self.filters):
            if accepts(name, array):
                return index
        return len(self.filters)

    def split(self, arrays: Grads) -> list[dict[str, Array]]:
        parts: list[dict[str, Array]] = [{} for _ in self.children]
        for name, array in arrays.items():
            parts[self.route(name, array)][name] = array
        return parts

    def bind(self, parameters: Parameters) -> None:
        self.parameters = dict(parameters)
        values = {name: parameter.value for name, parameter in parameters.items()}
        for child, part in zip(self.children, self.split(values), strict=True):
            child.bind({name: parameters[name] for name in part})

    def update(self, grads: Grads, known: Parameters) -> None:
        self.step_count += 1
        self.parameters = {**self.parameters, **{name: known[name] for name in grads}}
        for child, part in zip(self.children, self.split(grads), strict=True):
            child.update(part, known)

    def snapshot(self) -> RoutedState:
        return RoutedState(
            self.step_count, [Child(c.snapshot(), list(c.parameters), c.step_count) for c in self.children]
        )

    def load(self, state: State) -> None:
        if not isinstance(state, RoutedState):
            raise wrong_kind(state, "MultiOptimizer")
        if len(state.children) != len(self.children):
            raise StateMismatch("the state has another number of children")
        for child, stored in zip(self.children, state.children, strict=True):
            if not set(stored.names) <= set(self.parameters):
                raise StateMismatch("the state names a parameter that this optimizer lacks")
            child.parameters = {name: self.parameters[name] for name in stored.names}
            child.load(stored.state)
            child.step_count = stored.step_count
        self.step_count = state.step_count
