"""The bound of an optimizer that has none written: its own step, run on balls."""

from typing import Any

import numpy as np

from tapelaws.model.balls import Ball
from tapelaws.model.optimizers.bounded_step import REGROUPINGS, SCALARS_APART, BoundedStep
from tapelaws.model.optimizers.enclosed import Enclosed, Undecided, setting
from tapelaws.model.optimizers.parts import stepped
from tapelaws.model.optimizers.record import OptimizerRecord, Options


def after_step(rule: OptimizerRecord, p: Ball, s: BoundedStep) -> Ball:
    if rule.on_balls:
        return s.taken(p, rule.on_balls)
    tensors: Any = (Enclosed(p), Enclosed(s.g, is_zero=s.g.size == 0), s.kept)
    lr: Any = Enclosed(s.lr, is_setting=True)
    try:
        new: Any = stepped(rule, *tensors, s.t, lr, _enclosed_options(s))  # type: ignore[call-arg]
    except Undecided:
        return p.only_where(np.asarray(False))
    s.kept.update({name: x.settled() for name, x in s.kept.items() if isinstance(x, Enclosed)})
    after: Ball = new.ball
    move, storage = abs(after.mid - p.mid) + abs(after.rad - p.rad), p.precision.storage
    slack = REGROUPINGS * p.precision.unit + (SCALARS_APART * storage.unit if storage else 0)
    return after.widened(slack * move).only_where(p.is_bounded).settled()


def _enclosed_options(s: BoundedStep) -> Options:
    def enclosed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(enclosed, value))
        return setting(value, s.lr.precision) if isinstance(value, float) else value

    return Options(
        **{name: enclosed(value) for name, value in vars(s.o).items()},
        plain=s.o,
        dtype=s.g.precision.dtype,
        real_power=pow,
        sum=lambda x, axes: x.sum(axes, keepdims=True),
    )
