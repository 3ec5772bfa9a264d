"""What a library must offer to be timed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from tapelaws.bench.workloads import Formula, Results, TorchModule, Workload
from tapelaws.model.refusals import Unsupported

T = TypeVar("T")


@dataclass(frozen=True)
class Trial:
    """A workload that is ready to run, with its inputs where the library keeps them."""

    call: Callable[[], Any]
    """The only part that is timed. It returns when the work is done."""
    read: Callable[[Any], Sequence[Any]] = lambda returned: [returned]
    """From what `call` returned, arrays to check."""
    before: Callable[[], object] = lambda: None
    """Comes before each call."""

    def first_calls(self, workload: Workload) -> tuple[Results, float]:
        """The results to check, and the seconds of the very first call, in which a library may compile."""
        history, seconds = [], []
        for _ in range(workload.checked_calls):
            self.before()
            started = perf_counter()
            returned = self.call()
            seconds.append(perf_counter() - started)
            history.append([np.asarray(array).copy() for array in self.read(returned)])
        return workload.results(history), seconds[0]

    def seconds(self) -> float:
        """Of one call, and of freeing what it returns."""
        self.before()
        started = perf_counter()
        self.call()
        return perf_counter() - started


class Implementation:
    """Each method raises `Unsupported` for work that the library has no fair way to do."""

    def versions(self) -> dict[str, str]:
        return {}

    def hardware(self) -> dict[str, str]:
        return {}

    def close(self) -> None:
        """Ends whatever it has started."""

    def trial(self, workload: Workload) -> Trial:
        """A subclass has a method for each kind of workload, by the name of its class."""
        trial: Trial = getattr(self, type(workload).__name__.lower())(workload)
        return trial

    def torchmodule(self, workload: TorchModule) -> Trial:
        raise Unsupported("it runs no module of PyTorch")


def repeat(step: Callable[[T], T], value: T, times: int) -> T:
    for _ in range(times):
        value = step(value)
    return value


class Methods:
    """The ops of tensors that have the engine's methods."""

    repeat = staticmethod(repeat)

    def __getattr__(self, op: str) -> Callable[..., Any]:
        return lambda x, *others, **fields: getattr(x, op)(*others, **fields)


def sweep_trial(
    workload: Formula,
    record: Callable[[], Any],
    read: Callable[[Any], Sequence[Any]],
    wait: Callable[[], object],
) -> Trial:
    """For a library that records in one call and sweeps in another, with `backward()`."""
    recorded: list[Any] = []

    def record_ahead() -> None:
        recorded.clear()
        recorded.append(record())
        wait()

    def backward() -> None:
        recorded[0].backward()
        wait()

    def both() -> None:
        record().backward()
        wait()

    return Trial(backward, read, record_ahead) if workload.timed == "backward" else Trial(both, read)
