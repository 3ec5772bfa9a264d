"""The learning rate of one group: a number, or a schedule and a position in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tapelaws.model.rules import learning_rate


class Once:
    """A schedule that remembers its last rate, so that it is called at most once a step."""

    def __init__(self, schedule: Callable[[int], float]) -> None:
        self.schedule = schedule
        self.last: dict[int, float] = {}

    def __call__(self, step: int) -> float:
        if step not in self.last:
            self.last = {step: learning_rate(self.schedule(step))}
        return self.last[step]


@dataclass(frozen=True)
class Rate:
    """A group's rate. Under a schedule, `lr` is that of the latest step."""

    lr: float
    schedule: Once | None = None
    position: int = 0
    factor: float = 1.0

    @staticmethod
    def of(given: Any) -> "Rate":
        return Rate((schedule := Once(given))(0), schedule) if callable(given) else Rate(learning_rate(given))

    def after_step(self) -> "Rate":
        if self.schedule is None:
            return self
        return replace(
            self, lr=learning_rate(self.factor * self.schedule(self.position)), position=self.position + 1
        )

    def scaled(self, factor: float) -> "Rate":
        return replace(self, lr=learning_rate(self.lr * factor), factor=self.factor * factor)
