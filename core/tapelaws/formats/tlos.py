"""TLOS version 1, our layout for the optimizer state that FDLO cannot hold. The rest is passed to FDLO."""

from contextlib import suppress

from tapelaws.formats import fdlo
from tapelaws.formats.binary import Reader, pack
from tapelaws.formats.state_payload import payload, read_payload
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import InvalidState, no_such
from tapelaws.model.states import LeafState, ScalerState

MAGIC = b"TLOS"
VERSION = 1


def format_of(state: LeafState | ScalerState) -> str:
    return f"FDLO version {fdlo.VERSION}" if fdlo.can_hold(state) else f"TLOS version {VERSION}"


def encode(state: LeafState | ScalerState) -> bytes:
    if isinstance(state, ScalerState) or fdlo.can_hold(state):
        return fdlo.encode(state)
    name = state.rule.encode()
    return b"".join([MAGIC, pack("IH", VERSION, len(name)), name, *payload(state, has_counts=True)])


def decode(content: bytes, name: str, kind_wanted: str | None = None) -> LeafState | ScalerState:
    """`name` and `kind_wanted` serve only the message for a file without a header."""
    return _read(Reader(content)) if content.startswith(MAGIC) else fdlo.decode(content, name, kind_wanted)


def declared_size(start: bytes, legacy_kind: str | None = None) -> int:
    """How far content that begins with `start` must be read, at the least, to be accepted or refused."""
    if not start.startswith(MAGIC):
        return fdlo.declared_size(start, legacy_kind)
    reader = Reader(start)
    with suppress(InvalidState):
        _read(reader)
    return reader.reach


def _read(reader: Reader) -> LeafState:
    _, version, length = reader.unpack("4sIH", "the header")
    if version > VERSION:
        raise InvalidState(
            f"TLOS version {version} is newer than this tapelaws reads ({VERSION}); upgrade it"
        )
    if version < 1:
        raise InvalidState("there is no TLOS version 0: the file is damaged")
    [name] = reader.unpack(f"{length}s", "the optimizer's name")
    if (rule := name.decode(errors="replace")) not in OPTIMIZERS:
        raise InvalidState(no_such("optimizer", rule, OPTIMIZERS))
    state = read_payload(reader, rule, has_counts=True)
    reader.require_end()
    return state
