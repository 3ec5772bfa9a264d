"""A backend by its name or its command."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from tapelaws.backends import is_ours, load
from tapelaws.backends.importing import load_extensions
from tapelaws.backends.isolated import Isolated
from tapelaws.backends.pipe import Pipe
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import BackendFault, InvalidArgument, Unavailable


@dataclass(frozen=True)
class Address:
    """All that another process needs to open the same backend."""

    name: str | None
    command: str | None = None
    timeout: float | None = None
    in_process: bool = False
    loads: tuple[str, ...] = ()
    """The modules given to `--load`."""
    dtypes: tuple[str, ...] = ()
    """Those given to `--dtype`."""
    token: str = field(default_factory=secrets.token_hex)
    """Tells this run from earlier ones, whose backend a cluster's worker may still hold open."""

    @property
    def is_ours(self) -> bool:
        return is_ours(self.name or "")

    @property
    def arguments(self) -> list[str]:
        """What `tapelaws run` takes to reach it."""
        where = ["--backend", self.name or ""] if self.command is None else ["--command", self.command]
        where += [f"--load={module}" for module in self.loads]
        return where + (["--timeout", f"{self.timeout:g}"] if self.timeout else [])

    @contextmanager
    def opened(self) -> Iterator[Backend]:
        if (self.name is None) == (self.command is None):
            both = "" if self.name is None else ", and not both"
            raise InvalidArgument(f"give either a backend's name or a command{both}")
        load_extensions(self.loads)
        if self.command is not None:
            with closing(Pipe(self.command, self.timeout)) as pipe:
                yield pipe
        elif self.in_process:
            yield load(self.name or "")
        else:
            with closing(Isolated(self.name or "", self.timeout, self.loads)) as isolated:
                try:
                    isolated.start()
                except BackendFault as fault:
                    raise Unavailable(f"cannot load the backend {self.name}: {fault}") from None
                yield isolated
