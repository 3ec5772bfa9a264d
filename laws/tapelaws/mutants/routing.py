"""Faults in a MultiOptimizer."""

from dataclasses import replace

from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.states import State
from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference.optimizers import Grads, Member, Optimizer, Parameters
from tapelaws.reference.routing import MultiOptimizer


@mutant("last_match_wins", caught_by="routing.first_match")
class LastMatchWins(MultiOptimizer):
    """The last filter that accepts decides."""

    def route(self, name: str, array: Array) -> int:
        return max(
            (i for i, accepts in enumerate(self.filters) if accepts(name, array)), default=len(self.filters)
        )


@mutant("rate_reaches_first_child", caught_by="routing.alone")
class RateReachesFirstChild(MultiOptimizer):
    """`set_lr` is passed on to the first child only."""

    def set_lr(self, lr: float) -> None:
        self.children[0].set_lr(lr)


@mutant("idle_child_not_counted", caught_by="routing.counts")
class IdleChildNotCounted(Optimizer):
    """A child that gets no gradient does not count the step, so its schedule falls behind."""

    def update(self, grads: Grads, known: Parameters) -> None:
        if grads:
            super().update(grads, known)


@mutant("init_keeps_state", caught_by="routing.init")
class InitKeepsState(Optimizer):
    """`init` keeps the state of a parameter that the child has already."""

    def bind(self, parameters: Parameters) -> None:
        before = self.members
        super().bind(parameters)
        self.members = {name: before.get(name, member) for name, member in self.members.items()}


@mutant("newcomer_joins_first_group", caught_by="routing.any_calls")
class NewcomerJoinsFirstGroup(Optimizer):
    """A parameter that is new to a child joins its first group."""

    def newcomer(self) -> Member:
        return replace(super().newcomer(), group=0)


@mutant("newcomer_stays", caught_by="routing.all_or_nothing")
class NewcomerStays(MultiOptimizer):
    """A refused step leaves the first child with the parameters that it was about to bring there."""

    def apply_gradients(self, grads: Grads) -> None:
        try:
            super().apply_gradients(grads)
        except InvalidArgument:
            first = self.leaves()[0]
            for name in self.split(grads)[0].keys() - first.members.keys():
                first.parameters = {**first.parameters, name: self.parameters[name]}
                first.members = {**first.members, name: first.newcomer()}
            raise


@mutant("last_child_not_loaded", caught_by="training.resume")
class LastChildNotLoaded(MultiOptimizer):
    """A load leaves the last optimizer with fresh state."""

    def load(self, state: State) -> None:
        super().load(state)
        self.children[-1].bind(self.children[-1].parameters)
