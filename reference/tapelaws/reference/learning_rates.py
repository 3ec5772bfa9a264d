"""The learning rate of one group: a number, or a schedule and a position in it."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from tapelaws.model.ranges import learning_rate
from tapelaws.reference.schedules import Schedule

ANSWERS: WeakKeyDictionary[Schedule, dict[int, float]] = WeakKeyDictionary()


def ask(schedule: Schedule, step: int) -> float:
    """Whoever asks, a schedule is called once for a step. Only a call that fails is made again."""
    answers = ANSWERS.setdefault(schedule, {})
    if step not in answers:
        answers[step] = learning_rate(schedule(step))
    return answers[step]


@dataclass(frozen=True)
class Rate:
    """A group's learning rate. Under a schedule, `lr` is that of the latest step."""

    lr: float
    schedule: Schedule | None = None
    position: int = 0
    factor: float = 1.0

    @staticmethod
    def of(given: Any) -> "Rate":
        return Rate(ask(given, 0), given) if callable(given) else Rate(learning_rate(given))

    def after_step(self) -> "Rate":
        if self.schedule is None:
            return self
        lr = learning_rate(self.factor * ask(self.schedule, self.position))
        return replace(self, lr=lr, position=self.position + 1)

    def scaled(self, factor: float) -> "Rate":
        return replace(self, lr=learning_rate(self.lr * factor), factor=self.factor * factor)
