"""The extras file: what FDLO cannot hold, as a ZIP archive that names the FDLO content it belongs to."""

import hashlib
import io
import itertools
import json
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tapelaws.formats import tlos
from tapelaws.formats.binary import Reader, tensor_parts
from tapelaws.formats.json_values import Json
from tapelaws.formats.state_payload import require_partition
from tapelaws.formats.tensor_json import decode_number
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.ranges import COUNT_LIMIT
from tapelaws.model.refusals import InvalidCase, InvalidState, located, require_format
from tapelaws.model.states import (
    Child,
    Group,
    Kept,
    LeafState,
    OptimizerState,
    Progress,
    RoutedState,
    State,
    leaves,
)

FORMAT = 1
MANIFEST = "manifest.json"
_READING_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)
"""What `zipfile` and `json` raise for damaged bytes."""


def what_fdlo_lacks(state: State) -> list[str]:
    if isinstance(state, RoutedState):
        return ["a MultiOptimizer's tree"]
    if not isinstance(state, LeafState):
        return []
    lacking = []
    if state.has_extra:
        lacking += [f"the {buffer} of {option}" for option, buffer in OPTIMIZERS[state.rule].extra.items()]
    if state.groups and not OPTIMIZERS[state.rule].has_group_table:
        lacking.append("groups")
    if state.schedules is not None:
        lacking.append("a schedule's position")
    return lacking


def encode(state: State) -> tuple[bytes, bytes | None]:
    """The FDLO content, and the extras if it needs any. For a tree, the first is that of its first
    optimizer."""
    main = tlos.encode(next(leaves(state)) if isinstance(state, RoutedState) else state)
    if not what_fdlo_lacks(state):
        return main, None
    assert isinstance(state, LeafState | RoutedState)
    members: dict[str, bytes] = {}
    tree = _encode_tree(state, members, itertools.count())
    return main, _archive(main, tree, members)


def nothing_more(main: bytes) -> bytes:
    """Extras which say that `main` needs none."""
    return _archive(main, None, {})


def _encode_tree(state: OptimizerState, members: dict[str, bytes], numbers: Iterator[int]) -> dict[str, Any]:
    if isinstance(state, RoutedState):
        children = [
            {"names": list(names), "step_count": steps, "state": _encode_tree(child, members, numbers)}
            for child, names, steps in state.children
        ]
        return {"step_count": state.step_count, "children": children}
    number = next(numbers)
    if number:
        members[f"{number}.optim"] = tlos.encode(state)
    if state.has_extra:
        members[f"{number}.buffers"] = b"".join(
            part for kept in state.kept for part in tensor_parts(kept.buffers[-1])
        )
    return {
        "extra_buffer": state.has_extra,
        "groups": []
        if OPTIMIZERS[state.rule].has_group_table
        else [group._asdict() for group in state.groups],
        "schedules": None if state.schedules is None else [one and one._asdict() for one in state.schedules],
    }


def _archive(main: bytes, tree: dict[str, Any] | None, members: dict[str, bytes]) -> bytes:
    manifest = {"format": FORMAT, "sha256": hashlib.sha256(main).hexdigest(), "state": tree}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {MANIFEST: json.dumps(manifest).encode(), **members}.items():
            undated = zipfile.ZipInfo(name)  # So equal states are equal bytes.
            archive.writestr(undated, content)
    return buffer.getvalue()


def _unzipped(content: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise InvalidState("the extras file has compressed members, which its format does not allow")
        if sum(member.compress_size for member in archive.infolist()) > len(content):
            raise InvalidCase("its members declare more bytes than it has")
        return {name: archive.read(name) for name in archive.namelist()}


class Extras:
    def __init__(self, content: bytes) -> None:
        try:
            self._members = _unzipped(content)
            self._manifest = Json(json.loads(self._member(MANIFEST)))
            with located("the extras file"):
                require_format(self._manifest.member("format").integer(), FORMAT, InvalidState)
            self._digest = self._manifest.member("sha256").text()
        except (*_READING_ERRORS, InvalidCase) as error:
            raise InvalidState(f"the extras file is damaged: {error}") from None

    def belongs_to(self, main: bytes) -> bool:
        return self._digest == hashlib.sha256(main).hexdigest()

    def are_empty(self) -> bool:
        return self._manifest.members().get("state", Json(None)).raw is None

    def completing(self, first: State) -> State:
        """The whole state, given what the FDLO content holds."""
        if self.are_empty():
            return first
        try:
            return self._tree(self._manifest.member("state"), first, itertools.count())
        except (InvalidCase, InvalidState, RecursionError) as error:
            raise InvalidState(f"the extras file is damaged: {error}") from None

    def _member(self, name: str) -> bytes:
        if name not in self._members:
            raise InvalidCase(f"it has no member {name}")
        return self._members[name]

    def _tree(self, node: Json, first: State, numbers: Iterator[int]) -> OptimizerState:
        if "children" not in node.members():
            number = next(numbers)
            state = tlos.decode(self._member(f"{number}.optim"), f"{number}.optim") if number else first
            if not isinstance(state, LeafState):
                raise node.invalid("a scaler stands where an optimizer should")
            return self._rule(node.record(["extra_buffer", "groups", "schedules"]), state, number)
        children = []
        for child in node.member("children").items():
            names = [name.text() for name in child.member("names").items()]
            state = self._tree(child.member("state"), first, numbers)
            children.append(Child(state, names, _count(child.member("step_count"))))
        if not children:
            raise node.invalid("it has no children")
        return RoutedState(_count(node.member("step_count")), children)

    def _rule(self, node: dict[str, Json], state: LeafState, number: int) -> LeafState:
        if groups := [_group(one) for one in node["groups"].items()]:
            require_partition(groups, len(state.kept))
            state = replace(state, groups=groups)
        if node["schedules"].raw is not None:
            schedules = [one.unless_null(_progress) for one in node["schedules"].items()]
            if len(schedules) != max(len(state.groups), 1):
                raise node["schedules"].invalid("expected an entry for each group")
            state = replace(state, schedules=schedules)
        if node["extra_buffer"].flag():
            if not OPTIMIZERS[state.rule].extra:
                raise node["extra_buffer"].invalid(f"{state.rule} has no extra buffer")
            reader = Reader(self._member(f"{number}.buffers"))
            kept = [Kept(one.steps, (*one.buffers, reader.tensor("an extra buffer"))) for one in state.kept]
            reader.require_end()
            state = replace(state, kept=kept, has_extra=True)
        return state


def _group(group: Json) -> Group:
    return Group(
        decode_number(group.member("lr")), _count(group.member("start")), _count(group.member("end"))
    )


def _progress(progress: Json) -> Progress:
    return Progress(_count(progress.member("position")), decode_number(progress.member("factor")))


def _count(number: Json) -> int:
    if not 0 <= number.integer() < COUNT_LIMIT:
        raise number.expected("a count")
    return number.integer()


def decode(
    main: bytes, extras: bytes | None, name: str = "the state", kind_wanted: str | None = None
) -> State:
    state = tlos.decode(main, name, kind_wanted)
    if extras is None:
        return state
    if not (opened := Extras(extras)).belongs_to(main):
        raise InvalidState(
            "its extras file is from another save; put the right one beside it, or remove that one"
        )
    return opened.completing(state)
