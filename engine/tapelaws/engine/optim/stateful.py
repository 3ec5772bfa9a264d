"""Saving and loading, for whatever has a state."""

from abc import ABC, abstractmethod
from typing import IO

from tapelaws.formats import state_files
from tapelaws.formats.state_files import Place
from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.states import State


class Stateful(ABC):
    @abstractmethod
    def _state(self, copy: bool) -> State: ...
    @abstractmethod
    def _restore(self, state: State) -> None: ...
    @abstractmethod
    def _first_kind(self) -> str:
        """The kind of the FDLO file that it writes."""

    def snapshot(self) -> State:
        """All state, in memory that nothing else shares. Parameters and their gradients are not part of
        it."""
        return self._state(copy=True)

    def restore(self, snapshot: State) -> None:
        """Copy a snapshot in. If it does not fit, nothing changes."""
        if not isinstance(snapshot, State):
            raise InvalidArgument(f"expected what snapshot() returns, not {type(snapshot).__name__}")
        self._restore(snapshot)

    def save(self, target: Place, extras: IO[bytes] | None = None) -> None:
        """Write the state to a path (atomically, and gzipped if it ends in `.gz`) or to a binary stream.

        What that file cannot hold goes into `PATH.extras`, or into the stream `extras`.
        """
        state_files.save(self._state(copy=False), target, extras)

    def load(self, source: Place, extras: IO[bytes] | None = None) -> None:
        """Read what `save` wrote. If that fails, nothing changes."""
        state = state_files.load(source, extras, self._first_kind())
        with state_files.naming(source):
            self._restore(state)
