"""A backend by its name or its command, for the length of a block."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from tapelaws.backends import load
from tapelaws.backends.pipe import TIMEOUT_SECONDS, Pipe
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidArgument


@contextmanager
def opened(name: str | None, command: str | None, timeout: float = TIMEOUT_SECONDS) -> Iterator[Backend]:
    if (name is None) == (command is None):
        raise InvalidArgument("give either a backend's name or a command, and not both")
    if command is None:
        yield load(name or "")
        return
    with closing(Pipe(command, timeout)) as pipe:
        yield pipe
