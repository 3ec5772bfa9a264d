"""A backend by its name or its command."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from tapelaws.backends import load
from tapelaws.backends.pipe import TIMEOUT_SECONDS, Pipe
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidArgument


@dataclass(frozen=True)
class Address:
    """All that another process needs to open the same backend."""

    name: str | None
    command: str | None = None
    timeout: float = TIMEOUT_SECONDS

    @contextmanager
    def opened(self) -> Iterator[Backend]:
        if (self.name is None) == (self.command is None):
            both = "" if self.name is None else ", and not both"
            raise InvalidArgument(f"give either a backend's name or a command{both}")
        if self.command is None:
            yield load(self.name or "")
            return
        with closing(Pipe(self.command, self.timeout)) as pipe:
            yield pipe
