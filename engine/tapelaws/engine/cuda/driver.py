"""All that the launch code asks of a GPU, and so all that the emulator has to stand in for."""

from typing import Protocol, TypeVar


class Memory(Protocol):
    """Device memory, which is freed with the object."""

    @property
    def ptr(self) -> int: ...


Held = TypeVar("Held", bound=Memory)


class Driver(Protocol[Held]):
    max_blocks: int

    def allocate(self, size: int) -> Held: ...
    def upload(self, memory: Held, source: memoryview) -> None: ...
    def download(self, memory: Held, target: memoryview) -> None: ...
    def launch(self, kernel: str, blocks: int, threads: int, argument: bytes) -> None: ...
