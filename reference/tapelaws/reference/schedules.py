"""Each schedule as a function of its settings and of the step s, which counts from 0."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tapelaws.model.optimizers.parts import power
from tapelaws.reference.scalars import cos_pi

Schedule: TypeAlias = Callable[[int], float]


def exponential_decay(s: int, start: float, factor: float) -> float:
    return start * power(factor, s)


def step_decay(s: int, start: float, factor: float, period: int) -> float:
    return start * power(factor, s // max(period, 1))


def multi_step(s: int, start: float, factor: float, milestones: Sequence[int]) -> float:
    return start * power(factor, sum(milestone <= s for milestone in milestones))


def cosine_decay(s: int, start: float, steps: int, end: float) -> float:
    steps = max(steps, 1)
    return end + (0.5 * (1 + cos_pi(min(s, steps) / steps))) * (start - end)


def linear_schedule(s: int, start: float, end: float, steps: int) -> float:
    return start + (s / steps) * (end - start) if s < steps else end


def warmup(s: int, then: Schedule, target: float, steps: int) -> float:
    return target * ((s + 1) / steps) if s < steps else then(s - steps)


def one_cycle(s: int, peak: float, steps: int, rising: float) -> float:
    low = peak / 25  # PyTorch's `div_factor`.
    rise = steps * min(max(rising, 0), 1)
    up = math.floor(rise) + (rise % 1 >= 0.5)  # A half rounds up, and not to even.
    s = min(s, steps)
    return linear_schedule(s, low, peak, up) if s < up else cosine_decay(s - up, peak, steps - up, low)


def cyclic(s: int, low: float, high: float, up: int, down: int) -> float:
    if up + down == 0:
        return low
    q = s % (up + down)
    return linear_schedule(q, low, high, up) if q < up else linear_schedule(q - up, high, low, down)


def join_schedules(s: int, schedules: Sequence[Schedule], boundaries: Sequence[int]) -> float:
    for schedule, boundary in reversed(list(zip(schedules[1:], boundaries, strict=True))):
        if s >= boundary:
            return schedule(s - boundary)
    return schedules[0](s)


@dataclass
class Plateau:
    lr: float
    patience: int
    factor: float
    min_lr: float
    best: float = math.inf
    wait: int = 0

    def observe(self, metric: float) -> float:
        if metric < self.best:
            self.best, self.wait = metric, 0
        elif self.wait + 1 >= self.patience:
            self.lr, self.wait = max(self.lr * self.factor, self.min_lr), 0
        else:
            self.wait += 1
        return self.lr


SCHEDULES: dict[str, Callable[..., float]] = {
    schedule.__name__: schedule
    for schedule in (
        *(exponential_decay, step_decay, multi_step, cosine_decay, linear_schedule),
        *(warmup, one_cycle, cyclic, join_schedules),
    )
}
