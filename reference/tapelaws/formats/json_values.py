"""Typed access to parsed JSON. Each refusal says where in the document the fault is."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tapelaws.model.refusals import InvalidCase, no_such

Name = TypeVar("Name", bound=str)
MAX_DEPTH = 100


@dataclass(frozen=True)
class Json:
    raw: object
    path: str = ""

    def invalid(self, reason: str) -> InvalidCase:
        return InvalidCase(f"{self.path}: {reason}" if self.path else reason)

    def expected(self, what: str) -> InvalidCase:
        found = {"dict": "an object", "list": "a list"}.get(type(self.raw).__name__) or json.dumps(
            self.raw, default=repr
        )
        return self.invalid(f"expected {what}, not {found[:40]}")

    def members(self) -> dict[str, "Json"]:
        if not isinstance(self.raw, dict):
            raise self.expected("an object")
        if self.path.count(".") > MAX_DEPTH:
            raise InvalidCase(f"objects are nested more than {MAX_DEPTH} deep")
        prefix = f"{self.path}." if self.path else ""
        return {key: Json(value, prefix + key) for key, value in self.raw.items()}

    def member(self, key: str) -> "Json":
        if key not in (members := self.members()):
            raise self.invalid(f"the key {key!r} is missing")
        return members[key]

    def record(self, required: Collection[str], optional: Collection[str] = ()) -> dict[str, "Json"]:
        """The members of an object that has all the required keys and no unknown one."""
        members = self.members()
        for key in members:
            if key not in required and key not in optional:
                raise self.invalid(no_such("key", key, [*required, *optional]))
        for key in required:
            if key not in members:
                raise self.invalid(f"the key {key!r} is missing")
        return members

    def items(self) -> list["Json"]:
        if not isinstance(self.raw, list):
            raise self.expected("a list")
        return [Json(item, f"{self.path}[{index}]") for index, item in enumerate(self.raw)]

    def integer(self) -> int:
        if type(self.raw) is not int or not -(2**63) <= self.raw < 2**63:
            raise self.expected("a 64-bit integer")
        return self.raw

    def count(self, least: int = 0) -> int:
        if self.integer() < least:
            raise self.expected(f"{least} or more")
        return self.integer()

    def integers(self) -> tuple[int, ...]:
        return tuple(item.integer() for item in self.items())

    def flag(self) -> bool:
        if not isinstance(self.raw, bool):
            raise self.expected("true or false")
        return self.raw

    def text(self) -> str:
        if not isinstance(self.raw, str):
            raise self.expected("a string")
        return self.raw

    def choice(self, what: str, names: Sequence[Name]) -> Name:
        for name in names:
            if name == self.text():
                return name
        raise self.invalid(no_such(what, self.raw, names))
