"""A group's learning rate: a number, or a schedule that is called at most once a step."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from inspect import ismethod
from typing import TypeAlias

from tapelaws.model.ranges import learning_rate

Schedule: TypeAlias = Callable[[int], float]
LearningRate: TypeAlias = float | Schedule
Calls: TypeAlias = dict[tuple[object, int], float]
"""What schedules have given in this step, by their identity and position. Groups may share a schedule."""


@dataclass(frozen=True)
class Rate:
    lr: float
    """Under a schedule, the learning rate of the latest step, or of step 0 before that."""
    schedule: Schedule | None = None
    position: int = 0
    factor: float = 1.0
    upcoming: list[float] = field(default_factory=list)
    """What the schedule gave for `position`, once it has been asked. It outlasts a refused step."""

    def remember(self, calls: Calls) -> None:
        if self.upcoming:
            calls[_identity(self.schedule), self.position] = self.upcoming[0]

    def after_step(self, calls: Calls) -> "Rate":
        if self.schedule is None:
            return self
        if not self.upcoming:
            self.upcoming.append(_ask(self.schedule, self.position, calls))
        lr = learning_rate(self.factor * self.upcoming[0], "scaling makes it")
        return Rate(lr, self.schedule, self.position + 1, self.factor)

    def scaled(self, factor: float) -> "Rate":
        return replace(
            self, lr=learning_rate(self.lr * factor, "scaling makes it"), factor=self.factor * factor
        )


def rate_of(given: LearningRate, calls: Calls) -> Rate:
    if not callable(given):
        return Rate(learning_rate(given))
    first = _ask(given, 0, calls)
    return Rate(first, given, upcoming=[first])


def _identity(schedule: object) -> object:
    """Each look at a method makes a new object, but they compare equal."""
    return schedule if ismethod(schedule) else id(schedule)


def _ask(schedule: Schedule, position: int, calls: Calls) -> float:
    if (key := (_identity(schedule), position)) not in calls:
        calls[key] = learning_rate(schedule(position), f"for step {position} the schedule gives")
    return calls[key]
