"""Whether stored state fits the optimizer that is to load it. Each error names the difference."""

from collections.abc import Mapping, Sequence

from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import StateMismatch
from tapelaws.model.states import Kept, LeafState, State, title_of
from tapelaws.model.tensors import Shape


def wrong_kind(state: State, title: str) -> StateMismatch:
    return StateMismatch(f"the state was written by {title_of(state)}, and cannot be loaded into {title}")


def require_fit(
    state: LeafState, options: Mapping[str, object], parameters: Sequence[tuple[str, Shape, str]]
) -> None:
    """`parameters` has the name, shape and dtype of each."""
    if len(state.kept) != len(parameters):
        raise StateMismatch(f"the state is for {len(state.kept)} parameters, but there are {len(parameters)}")
    rule = OPTIMIZERS[state.rule]
    for option, buffer in rule.extra.items():
        if state.has_extra and not options[option]:
            raise StateMismatch(
                f"the state was saved with {option}, and this optimizer would drop its {buffer}"
            )
        if options[option] and not state.has_extra:
            raise StateMismatch(
                f"the state has no {buffer}: it was saved without {option}, or its extras file is missing"
            )
    for kept, (name, shape, dtype) in zip(state.kept, parameters, strict=True):
        rule.require_rank(name, shape, options)
        if isinstance(rule.counts_steps, str):
            _require_count(kept, rule.counts_steps, rule.counts(options))
        own_shapes = rule.buffer_shapes(shape, rule.namespace(options))
        for buffer, held in zip(state.buffer_names(), kept.buffers, strict=True):
            if held is not None and (held.shape, held.dtype.name) != (own_shapes.get(buffer, shape), dtype):
                raise StateMismatch(
                    f"parameter {name!r} is {dtype} of shape {list(shape)}, "
                    f"but its stored buffer is {held.dtype.name} of shape {list(held.shape)}"
                    + (f", which is not the {buffer} that these options keep" if buffer in own_shapes else "")
                )


def _require_count(kept: Kept, option: str, counts: bool) -> None:
    if kept.steps and not counts:
        raise StateMismatch(
            f"the state was saved with {option}, and this optimizer would drop its step counts"
        )
    if counts and not kept.steps and any(held is not None for held in kept.buffers):
        raise StateMismatch(f"the state has no step counts: it was saved without {option}")


def require_groups(state: LeafState, grouped: bool) -> None:
    if grouped and not state.groups and not OPTIMIZERS[state.rule].has_group_table:
        raise StateMismatch(
            "the state has no groups: it was saved without them, or its extras file is missing"
        )


def require_schedules(state: LeafState, scheduled: Sequence[bool]) -> None:
    """`scheduled` says of each of the optimizer's groups whether it has a schedule. Schedules are not
    stored."""
    if state.schedules is None and any(scheduled):
        raise StateMismatch(
            "the state has no position for this optimizer's schedule: it was saved with a fixed learning "
            "rate, or its extras file is missing. Load it with a fixed lr, and then give set_lr the schedule"
        )
    stored = state.schedules or ()
    for group, progress in enumerate(stored):
        if progress and not (len(scheduled) == len(stored) and scheduled[group]):
            raise StateMismatch(
                f"group {group} was saved under a schedule; give the optimizer that schedule first"
            )
