"""What the launch code asks of a GPU and of the emulator alike. Each has its own way to start a kernel."""

from typing import Protocol, TypeVar


class Memory(Protocol):
    """Device memory, which is freed with the object."""

    @property
    def ptr(self) -> int: ...


Held = TypeVar("Held", bound=Memory)


class Driver(Protocol[Held]):
    processors: int
    max_blocks: int

    def allocate(self, size: int) -> Held | None:
        """At an address that is a multiple of 16, or None if there is not enough memory."""

    def upload(self, memory: Held, source: memoryview) -> None: ...
    def download(self, memory: Held, target: memoryview) -> None: ...
