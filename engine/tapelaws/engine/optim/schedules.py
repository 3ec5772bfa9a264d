"""Learning-rate schedules. Each gives a function of the step, counted from 0, that serves as an `lr`."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tapelaws.engine._native import cos_pi, power
from tapelaws.engine.exchange import on_the_host
from tapelaws.engine.optim.learning_rates import Schedule
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.schedule_settings import checked

__all__ = [
    "Plateau",
    "cosine_decay",
    "cyclic",
    "exponential_decay",
    "join_schedules",
    "linear_schedule",
    "multi_step",
    "one_cycle",
    "step_decay",
    "warmup",
]


class _Built:
    """Pickle cannot hold a closure, so this goes into one as the public call that builds it again."""

    def __init__(
        self, builder: Callable[..., Schedule], settings: tuple[Any, ...], rate_at: Schedule
    ) -> None:
        self._builder, self._settings, self._rate_at = builder, settings, rate_at

    def __call__(self, step: int) -> float:
        return self._rate_at(step)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._builder, self._settings

    def __repr__(self) -> str:
        return f"{self._builder.__name__}{self._settings!r}"


def exponential_decay(start: float, factor: float) -> Schedule:
    """Multiplies the learning rate by `factor` at every step."""
    return step_decay(start, factor, 1)


def step_decay(start: float, factor: float, period: int) -> Schedule:
    """Multiplies the learning rate by `factor` every `period` steps."""
    start, factor, period = checked(start=start, factor=factor, period=period)
    return _Built(
        step_decay, (start, factor, period), lambda step: start * power(factor, step // (period or 1))
    )


def multi_step(start: float, factor: float, milestones: Iterable[int]) -> Schedule:
    """Multiplies the learning rate by `factor` at each milestone, and twice at one that is listed twice."""
    start, factor, milestones = checked(start=start, factor=factor, milestones=milestones)
    ordered = sorted(milestones)
    return _Built(
        multi_step,
        (start, factor, milestones),
        lambda step: start * power(factor, bisect_right(ordered, step)),
    )


def cosine_decay(start: float, steps: int, end: float = 0.0) -> Schedule:
    """Half a cosine from `start` at step 0 to `end` at step `steps`, and then `end`."""
    start, steps, end = checked(start=start, steps=steps, end=end)
    length = steps or 1
    return _Built(
        cosine_decay,
        (start, steps, end),
        lambda step: end + (0.5 * (1 + cos_pi(min(step, length) / length))) * (start - end),
    )


def linear_schedule(start: float, end: float, steps: int) -> Schedule:
    """A line from `start` at step 0 to `end` at step `steps`, and then `end`."""
    start, end, steps = checked(start=start, end=end, steps=steps)
    return _Built(
        linear_schedule,
        (start, end, steps),
        lambda step: end if step >= steps else start + (step / steps) * (end - start),
    )


def warmup(then: Schedule, target: float, steps: int) -> Schedule:
    """Rises to `target` over the first `steps`, starting above 0, and then follows `then` from its step 0."""
    then, target, steps = checked(then=then, target=target, steps=steps)
    joined = join_schedules([lambda step: target * ((step + 1) / steps), then], [steps])
    return _Built(warmup, (then, target, steps), joined)


def one_cycle(peak: float, steps: int, rising: float = 0.3) -> Schedule:
    """A line from `peak / 25` up to `peak` over the share `rising` of the steps, and half a cosine back."""
    peak, steps, rising = checked(peak=peak, steps=steps, rising=rising)
    fraction, whole = math.modf(steps * min(max(rising, 0), 1))
    up, low = int(whole) + (fraction >= 0.5), peak / 25
    cycle = join_schedules([linear_schedule(low, peak, up), cosine_decay(peak, steps - up, low)], [up])
    return _Built(one_cycle, (peak, steps, rising), lambda step: cycle(min(step, steps)))


def cyclic(low: float, high: float, up: int, down: int | None = None) -> Schedule:
    """Lines from `low` to `high` in `up` steps and back in `down` (as many, by default), again and again."""
    low, high, up, down = checked(low=low, high=high, up=up, down=up if down is None else down)
    cycle = join_schedules([linear_schedule(low, high, up), linear_schedule(high, low, down)], [up])
    period = up + down or 1
    return _Built(cyclic, (low, high, up, down), lambda step: cycle(step % period))


def join_schedules(schedules: Iterable[Schedule], boundaries: Iterable[int]) -> Schedule:
    """From each boundary on, the next schedule takes over at its own step 0. Only the one in force is
    called."""
    (first, *later), boundaries = checked(schedules=schedules, boundaries=boundaries)
    phases = [(first, 0), *zip(later, boundaries, strict=True)]

    def rate_at(step: int) -> float:
        schedule, start = [phase for phase in phases if step >= phase[1]][-1]
        rate: float = schedule(step - start)
        return rate

    return _Built(join_schedules, ((first, *later), boundaries), rate_at)


@dataclass
class Plateau:
    """Lowers the learning rate when a metric stops falling: `optimizer.set_lr(plateau.observe(loss))`.

    It is no function of the step, and no optimizer saves it. `Plateau(**dataclasses.asdict(old))` resumes it.
    """

    lr: float
    patience: int = 10
    factor: float = 0.1
    min_lr: float = 0.0
    best: float = math.inf
    wait: int = 0

    def __post_init__(self) -> None:
        settings = checked(lr=self.lr, patience=self.patience, factor=self.factor, min_lr=self.min_lr)
        self.lr, self.patience, self.factor, self.min_lr = settings

    def observe(self, metric: ArrayLike) -> float:
        """Returns the learning rate to use from now on."""
        value = np.asarray(on_the_host(metric))
        if value.size != 1 or value.dtype.kind not in "fiu":
            raise InvalidArgument(f"the metric must be one number, not {metric!r}")
        if value.item() < self.best:
            self.best, self.wait = float(value.item()), 0
            return self.lr
        self.wait += 1
        if self.wait >= self.patience:
            self.lr, self.wait = max(self.lr * self.factor, self.min_lr), 0
        return self.lr
