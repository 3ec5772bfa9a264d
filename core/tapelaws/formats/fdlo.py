"""FDLO version 1, the layout of flodl's optimizer state files. docs/state-files.md has the tables."""

import sys
from collections.abc import Iterator
from contextlib import suppress

import oslex

from tapelaws.formats.binary import Reader, pack, size_of
from tapelaws.formats.state_payload import HEAD, payload, read_count, read_payload
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import InvalidState
from tapelaws.model.states import LeafState, ScalerState

MAGIC = b"FDLO"
VERSION = 1
# In the order of their tags, from 1.
KINDS = ("sgd", "adam", "adamw", "rmsprop", "adagrad", "radam", "nadam", "scaler")
WITHOUT_LEGACY = ("adagrad", "radam", "nadam")


def _counts_in_fdlo(kind: str) -> bool:
    return OPTIMIZERS[kind].counts_steps is True


def can_hold(state: LeafState | ScalerState) -> bool:
    """Whether FDLO has a tag for it, and a place for any step counts."""
    if isinstance(state, ScalerState):
        return True
    return state.rule in KINDS and (_counts_in_fdlo(state.rule) or not any(one.steps for one in state.kept))


def encode(state: LeafState | ScalerState) -> bytes:
    """What FDLO can hold of `state`. The extras file holds the rest."""
    kind = state.rule if isinstance(state, LeafState) else "scaler"
    header = MAGIC + pack("II", VERSION, KINDS.index(kind) + 1)
    if isinstance(state, ScalerState):
        return header + pack("dq", state.scale, state.clean_steps)
    return b"".join([header, *payload(state, _counts_in_fdlo(kind))])


def decode(content: bytes, name: str, kind_wanted: str | None = None) -> LeafState | ScalerState:
    """`name` and `kind_wanted` serve only the message for a file without a header."""
    if content.startswith(b"PK\3\4"):
        raise InvalidState("this is a ZIP archive, such as an extras file, and not an FDLO file")
    if not content.startswith(MAGIC[: len(content)]):
        raise _no_header(name, kind_wanted)
    return _read_with_header(Reader(content))


def _read_with_header(reader: Reader) -> LeafState | ScalerState:
    _, version, tag = reader.unpack("4sII", "the header")
    if version > VERSION:
        raise InvalidState(
            f"FDLO version {version} is newer than this tapelaws reads ({VERSION}); upgrade it"
        )
    if not 1 <= tag <= len(KINDS):
        raise InvalidState(f"unknown kind tag {tag}: the file is damaged, or a newer program wrote it")
    return _read_whole(reader, KINDS[tag - 1])


def _no_header(name: str, kind: str | None) -> InvalidState:
    if kind in WITHOUT_LEGACY or (kind and kind not in KINDS):
        return InvalidState("no FDLO header, so this is not a state file of this optimizer")
    command = oslex.join(["tapelaws", "state", "migrate", name, name, "--kind", kind or "KIND"])
    return InvalidState(
        f"no FDLO header. If this is a state file of flodl 0.5 or older, convert it: {command}"
    )


def decode_legacy(content: bytes, kind: str) -> LeafState | ScalerState:
    """A file from before the header, which does not say what wrote it."""
    if kind in WITHOUT_LEGACY:
        raise InvalidState(
            f"{OPTIMIZERS[kind].title} had no state file before FDLO, so there is nothing to migrate"
        )
    if content.startswith(MAGIC):
        raise InvalidState("it has the FDLO header already, so there is nothing to migrate")
    failures = []
    for candidate in _legacy_layouts(content, kind):
        try:
            return _read_legacy(Reader(candidate), kind)
        except InvalidState as error:
            failures.append(str(error))
    raise InvalidState(f"not a legacy {kind} file: {failures[0]}")


def declared_size(start: bytes, legacy_kind: str | None = None) -> int:
    """How far content that begins with `start` must be read, at the least, to be accepted or refused."""
    if start.startswith(MAGIC):
        reader = Reader(start)
        with suppress(InvalidState):
            _read_with_header(reader)
        return reader.reach
    if legacy_kind is None:
        return 0
    readers = [Reader(candidate) for candidate in _legacy_layouts(start, legacy_kind)]
    for reader in readers:
        with suppress(InvalidState):
            _read_legacy(reader, legacy_kind)
    return max(reader.reach for reader in readers)


def _legacy_layouts(content: bytes, kind: str) -> Iterator[bytes]:
    yield content
    if kind == "sgd":
        # The oldest layout lacks the weight decay. Only the right one ends where the file does.
        gap = size_of(HEAD)
        yield content[:gap] + pack("d", 0) + content[gap:]


def _read_legacy(reader: Reader, kind: str) -> LeafState | ScalerState:
    """Another kind's bytes can happen to have the right length, but then its numbers make no sense."""
    state = _read_whole(reader, kind, one_step_count=True)
    numbers = {"lr": state.lr, **state.settings} if isinstance(state, LeafState) else {"scale": state.scale}
    for name, number in numbers.items():
        if number != 0 and not sys.float_info.min <= abs(number) <= sys.float_info.max:
            raise InvalidState(f"its {name} would be {number}")
    return state


def _read_whole(reader: Reader, kind: str, one_step_count: bool = False) -> LeafState | ScalerState:
    state: LeafState | ScalerState
    if kind == "scaler":
        [scale] = reader.unpack("d", "the scale")
        state = ScalerState(scale, read_count(reader, "the count of clean steps"))
    else:
        state = read_payload(reader, kind, _counts_in_fdlo(kind), one_step_count)
    reader.require_end()
    return state
