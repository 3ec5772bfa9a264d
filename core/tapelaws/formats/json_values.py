"""Typed access to parsed JSON. Each error says where in the document the fault is."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tapelaws.model import limits
from tapelaws.model.refusals import InvalidCase, nearest, no_such, quoted

Name = TypeVar("Name", bound=str)
Decoded = TypeVar("Decoded")
_QUOTED = 40
"""A message shows at most this many characters of a key or a value."""


@dataclass(frozen=True)
class Json:
    raw: object
    path: str = ""
    depth: int = 0
    """How many objects lie around it."""

    def invalid(self, reason: str) -> InvalidCase:
        return InvalidCase(f"{self.path}: {reason}" if self.path else reason)

    def expected(self, what: str) -> InvalidCase:
        if isinstance(self.raw, dict):
            found = "an object"
        elif isinstance(self.raw, list):
            found = "a list"
        else:
            found = json.dumps(self.raw, default=repr)
        return self.invalid(f"expected {what}, not {found[:_QUOTED]}")

    def unless_null(self, decode: Callable[["Json"], Decoded]) -> Decoded | None:
        return None if self.raw is None else decode(self)

    def members(self) -> dict[str, "Json"]:
        if not isinstance(self.raw, dict):
            raise self.expected("an object")
        if self.depth > limits.MAX_DEPTH:
            raise InvalidCase(f"objects are nested more than {limits.MAX_DEPTH} deep")
        self._require_few(len(self.raw))
        prefix = f"{self.path}." if self.path else ""
        return {key: Json(value, prefix + key[:_QUOTED], self.depth + 1) for key, value in self.raw.items()}

    def member(self, key: str) -> "Json":
        if key not in (members := self.members()):
            raise self.missing(key)
        return members[key]

    def missing(self, key: str, *alternatives: str) -> InvalidCase:
        """It names any key that looks like a misspelling of the missing one, or of its alternatives."""
        for meant in (key, *alternatives):
            if written := nearest(meant, self.members()):
                return self.invalid(
                    f"the key {key!r} is missing; did you mean {meant!r} by {quoted(written)}?"
                )
        return self.invalid(f"the key {key!r} is missing")

    def record(self, required: Collection[str], optional: Collection[str] = ()) -> dict[str, "Json"]:
        """The members of an object that has all the required keys and no unknown one."""
        members = self.members()
        for key in members:
            if key not in required and key not in optional:
                raise self.invalid(no_such("key", key, dict.fromkeys([*required, *optional])))
        for key in required:
            if key not in members:
                raise self.invalid(f"the key {key!r} is missing")
        return members

    def items(self) -> list["Json"]:
        self._require_few(len(self.raw_items()))
        return [self.item(index) for index in range(len(self.raw_items()))]

    def raw_items(self) -> list[object]:
        """For lists of numbers, which may be too long to give each its own path."""
        if not isinstance(self.raw, list):
            raise self.expected("a list")
        return self.raw

    def item(self, index: int) -> "Json":
        return Json(self.raw_items()[index], f"{self.path}[{index}]", self.depth)

    def _require_few(self, entries: int) -> None:
        if entries > limits.MAX_ENTRIES:
            raise self.invalid(f"it has {entries:,} entries, and the limit is {limits.MAX_ENTRIES:,}")

    def integer(self) -> int:
        """Some programs write every number with a point."""
        if isinstance(self.raw, float) and self.raw.is_integer() and abs(self.raw) < 2**53:
            return int(self.raw)
        if type(self.raw) is not int or not -(2**63) <= self.raw < 2**63:
            raise self.expected("a 64-bit integer")
        return self.raw

    def count(self, least: int = 0) -> int:
        if self.integer() < least:
            raise self.expected(f"{least} or more")
        return self.integer()

    def integers(self) -> tuple[int, ...]:
        return tuple(
            raw if type(raw) is int and abs(raw) < 2**63 else self.item(index).integer()
            for index, raw in enumerate(self.raw_items())
        )

    def flag(self) -> bool:
        if not isinstance(self.raw, bool):
            raise self.expected("true or false")
        return self.raw

    def true(self) -> bool:
        """For a key that says all by being there."""
        if not self.flag():
            raise self.expected("true")
        return True

    def text(self) -> str:
        if not isinstance(self.raw, str):
            raise self.expected("a string")
        return self.raw

    def choice(self, what: str, names: Sequence[Name]) -> Name:
        for name in names:
            if name == self.text():
                return name
        raise self.invalid(no_such(what, self.raw, names))
