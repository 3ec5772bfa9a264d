"""Faults in how an optimizer treats its parameters, its learning rates and its state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tapelaws.model.refusals import InvalidArgument, UnknownGroup
from tapelaws.model.states import LeafState, State
from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference.learning_rates import ANSWERS, Rate
from tapelaws.reference.optimizers import Base, Grads, Member, Optimizer, Parameters
from tapelaws.reference.parameters import Parameter


@mutant("absent_gradient_is_zero", caught_by="optimizer.no_gradient")
class AbsentGradientIsZero(Optimizer):
    """A parameter without a gradient takes a step with zeros."""

    def update(self, grads: Grads, known: Parameters) -> None:
        super().update(
            {name: np.zeros_like(p.value) for name, p in self.parameters.items()} | dict(grads), known
        )


@mutant("shared_step_count", caught_by="optimizer.independent")
class SharedStepCount(Optimizer):
    """Bias correction uses the optimizer's step count, and not the parameter's."""

    def update_one(self, parameter: Parameter, grad: Array, member: Member) -> Member:
        return super().update_one(parameter, grad, replace(member, steps=self.step_count - 1))


@mutant("count_never_shared", caught_by="optimizer.shared_count")
class CountNeverShared(Optimizer):
    """`shared_step_count` is ignored."""

    def share_the_count(self, grads: Grads) -> None:
        pass


@mutant("no_parameters_refused", caught_by="optimizer.no_parameters")
class NoParametersRefused(Optimizer):
    """An optimizer without parameters refuses to step."""

    def step(self) -> None:
        if not self.parameters:
            raise InvalidArgument("there are no parameters")
        super().step()


@mutant("decay_written_to_gradient", caught_by="optimizer.gradients_kept")
class DecayWrittenToGradient(Optimizer):
    """Weight decay is added to the stored gradient."""

    def update_one(self, parameter: Parameter, grad: Array, member: Member) -> Member:
        if self.options["weight_decay"]:
            parameter.grad = np.asarray(grad + parameter.value * self.options["weight_decay"])
        return super().update_one(parameter, grad, member)


@mutant("value_updated_in_place", caught_by="optimizer.saved_values_kept")
class ValueUpdatedInPlace(Optimizer):
    """A step writes into the memory that tapes have saved."""

    def update_one(self, parameter: Parameter, grad: Array, member: Member) -> Member:
        memory, member = parameter.value, super().update_one(parameter, grad, member)
        memory[...], parameter.value = parameter.value, memory
        return member


@mutant("apply_sets_gradients", caught_by="optimizer.apply_is_step")
class ApplySetsGradients(Base):
    """`apply_gradients` leaves the gradients that it was given in the parameters."""

    def apply_gradients(self, grads: Grads) -> None:
        super().apply_gradients(grads)
        for name, grad in grads.items():
            self.parameters[name].grad = grad


@mutant("scale_lr_flattens", caught_by="optimizer.rates")
class ScaleLrFlattens(Base):
    """`scale_lr` gives every group the first group's scaled learning rate."""

    def scale_lr(self, factor: float) -> None:
        self.set_lr(self.lr * factor)


@mutant("reset_keeps_step_counts", caught_by="optimizer.reset")
class ResetKeepsStepCounts(Optimizer):
    """`reset_state` clears the buffers, but not the step counts."""

    def reset_state(self) -> None:
        self.members = {name: replace(member, buffers=None) for name, member in self.members.items()}


@mutant("schedule_one_ahead", caught_by="schedule.drives_the_step")
class ScheduleOneAhead(Optimizer):
    """The step count rises before the schedule is asked, so the learning rate of step 0 is never used."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.rates = [replace(rate, position=1) for rate in self.rates]


@mutant("preflight_not_cached", caught_by="schedule.once_a_step")
class PreflightNotCached(Optimizer):
    """The step asks the schedule again after `preflight` has."""

    def update(self, grads: Grads, known: Parameters) -> None:
        ANSWERS.clear()
        super().update(grads, known)


@mutant("shared_schedule_asked_by_each", caught_by="schedule.once_a_step")
class SharedScheduleAskedByEach(Optimizer):
    """Each child asks a shared schedule for itself."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if callable(options.get("lr")):
            options["lr"] = partial(options["lr"])
        super().__init__(*arguments, **options)


@mutant("position_saved_one_short", caught_by="state.resume")
class PositionSavedOneShort(Optimizer):
    """A loaded schedule stands one step before where it was."""

    def load(self, state: State) -> None:
        super().load(state)
        self.rates = [replace(rate, position=max(rate.position - 1, 0)) for rate in self.rates]


@mutant("extra_buffer_dropped", caught_by="state.resume")
class ExtraBufferDropped(Optimizer):
    """What FDLO has no place for, amsgrad's maximum or centered RMSprop's mean, is lost in a load."""

    def load(self, state: State) -> None:
        if isinstance(state, LeafState) and state.has_extra:
            state = replace(
                state, kept=[kept._replace(buffers=(*kept.buffers[:-1], None)) for kept in state.kept]
            )
        super().load(state)


@mutant("snapshot_aliased", caught_by="state.snapshot")
class SnapshotAliased(Optimizer):
    """Restoring keeps the snapshot's own buffers, and later steps write into them."""

    restored: LeafState | None = None

    def load(self, state: State) -> None:
        super().load(state)
        self.restored = state if isinstance(state, LeafState) else None

    def update(self, grads: Grads, known: Parameters) -> None:
        super().update(grads, known)
        for shared, kept in zip(
            self.restored.kept if self.restored else (), self.snapshot().kept, strict=False
        ):
            for memory, buffer in zip(shared.buffers, kept.buffers, strict=True):
                if memory is not None and memory.flags.writeable:
                    memory[...] = buffer


@mutant("nan_rate_accepted", caught_by="refusal.rate")
class NanRateAccepted(Base):
    """A learning rate is refused only if it is below zero, which NaN and infinity are not."""

    def set_lr(self, lr: float) -> None:
        super().set_lr(lr if lr < 0 else 0.0)
        for leaf in self.leaves():
            leaf.rates, leaf.base_lr = [Rate(lr)] * len(leaf.rates), lr


@mutant("missing_group_ignored", caught_by="refusal.group")
class MissingGroupIgnored(Base):
    """`set_group_lr` silently ignores an index that no group has."""

    def set_group_lr(self, group: int, lr: float) -> None:
        try:
            super().set_group_lr(group, lr)
        except UnknownGroup:
            return


@mutant("duplicates_merged", caught_by="refusal.duplicate_parameter")
class DuplicatesMerged(Base):
    """A parameter that is listed twice counts once."""

    def init(self, parameters: Parameters) -> None:
        first_names = {id(parameter): name for name, parameter in reversed(list(parameters.items()))}
        super().init({name: p for name, p in parameters.items() if first_names[id(p)] == name})


@mutant("computed_tensor_skipped", caught_by="refusal.not_leaf")
class ComputedTensorSkipped(Base):
    """Whatever is not a parameter is silently left out."""

    def init(self, parameters: Parameters) -> None:
        super().init({name: p for name, p in parameters.items() if isinstance(p, Parameter)})


@mutant("unknown_gradient_skipped", caught_by="refusal.unknown_parameter")
class UnknownGradientSkipped(Base):
    """A gradient for no parameter is silently left out."""

    def apply_gradients(self, grads: Grads) -> None:
        super().apply_gradients({name: grad for name, grad in grads.items() if name in self.parameters})


@mutant("shapes_checked_as_it_goes", caught_by="refusal.step_shape")
class ShapesCheckedAsItGoes(Base):
    """The gradients before a misshapen one are applied before it is refused."""

    def apply_gradients(self, grads: Grads) -> None:
        shapes = {name: parameter.value.shape for name, parameter in self.parameters.items()}
        fitting = {name: grad for name, grad in grads.items() if grad.shape == shapes.get(name)}
        if len(fitting) < len(grads):
            super().apply_gradients(fitting)
        super().apply_gradients(grads)


@mutant("gradient_converted", caught_by="refusal.step_dtype")
class GradientConverted(Base):
    """A gradient of another dtype is silently converted."""

    def apply_gradients(self, grads: Grads) -> None:
        dtypes = {name: parameter.value.dtype for name, parameter in self.parameters.items()}
        super().apply_gradients(
            {name: grad.astype(dtypes.get(name, grad.dtype)) for name, grad in grads.items()}
        )


@mutant("half_loaded", caught_by="refusal.state")
class HalfLoaded(Base):
    """A tree loads child by child, so a failure leaves the earlier ones loaded."""

    def restore(self, state: State) -> None:
        self.load(state)


@mutant("children_commit_in_turn", caught_by="routing.all_or_nothing")
class ChildrenCommitInTurn(Base):
    """Learning rates are checked first, but a filter that raises deeper down finds the earlier children
    updated."""

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        yield


@mutant("nested_rates_unchecked", caught_by="routing.all_or_nothing")
class NestedRatesUnchecked(ChildrenCommitInTurn):
    """Each child checks its learning rate only when its turn comes."""

    def preflight(self) -> None:
        pass
