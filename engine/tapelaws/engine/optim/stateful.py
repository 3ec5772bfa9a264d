"""Saving, loading, copying and pickling, for whatever has a state."""

from abc import ABC, abstractmethod
from typing import IO, Any, Self

from tapelaws.engine import pickling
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

    @abstractmethod
    def _packed(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Takes this class's own out of `attributes`, and gives them in the pickle's format."""

    @abstractmethod
    def _unpack(self, packed: dict[str, Any]) -> None:
        """In place of `__init__`. Schedules and filters may be half built by now, so it calls none."""

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        packed = self._packed(attributes)
        return {"format": pickling.FORMAT, **packed, "attributes": attributes}

    def __setstate__(self, packed: dict[str, Any]) -> None:
        pickling.require_readable(packed["format"])
        vars(self).update(packed["attributes"])
        self._unpack(packed)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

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
