"""How a law says what it expects, and what it raises when that is not so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from tapelaws.model.cases import TapeResult
from tapelaws.model.tensors import Slot, same_bits


class Violation(AssertionError):
    """A law does not hold."""

    def __reduce__(self) -> tuple[Any, ...]:
        """So that one with fields can come back from a worker."""
        if is_dataclass(self):
            return type(self), tuple(getattr(self, one.name) for one in fields(self))
        return type(self), self.args


class Unjudged(Exception):
    """The law can say nothing of this case."""


@dataclass(frozen=True)
class Place:
    """One thing that is read from a result: of a tape's node, or after a call on an optimizer."""

    what: str
    index: int | None = None
    """The node, or the parameter."""
    call: int | None = None

    def __str__(self) -> str:
        if self.call is None:
            return f"the {self.what}{'' if self.index is None else f' of node {self.index}'}"
        return f"{self.what}{'' if self.index is None else f' {self.index}'} after call {self.call}"


@dataclass
class Mismatch(Violation):
    """The backend's reading at a place is not the expected one."""

    place: Place
    expected: Any
    got: Any
    beside: str = ""
    """What gave the expected bits, where the law does not say."""
    element: int | None = None
    bound: float | None = None
    """How far that element may be from the expected one. None where the very bits are owed."""

    def __str__(self) -> str:
        return f"{self.place}: expected {self.expected!r}, got {self.got!r}"


class Violations(Violation):
    """One case fails in several ways, and each must be accounted for. The arguments are those."""

    def __str__(self) -> str:
        return str(self.args[0])


def expect_none(violations: Sequence[Violation]) -> None:
    if violations:
        raise Violations(*violations)


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        raise Violation(complaint)


def expect_values(result: TapeResult, expected: Sequence[Slot] | Mapping[int, Slot]) -> None:
    """Oldest node first, since a wrong value corrupts the newer ones."""
    for node, value in sorted(_by_node(result.values, expected).items()):
        if not same_bits(result.values[node], value):
            raise Mismatch(Place("value", node), value, result.values[node])


def expect_grads(result: TapeResult, expected: Sequence[Slot] | Mapping[int, Slot]) -> None:
    """Newest node first, since a wrong gradient corrupts the older ones."""
    for node, grad in sorted(_by_node(result.grads, expected).items(), reverse=True):
        if not same_bits(result.grads[node], grad):
            raise Mismatch(Place("gradient", node), grad, result.grads[node])


def expect_same_bits(result: TapeResult, expected: TapeResult) -> None:
    expect_values(result, expected.values)
    expect_grads(result, expected.grads)
    if not same_bits(result.tangent, expected.tangent):
        raise Mismatch(Place("tangent"), expected.tangent, result.tangent)
    for node, product in _by_node(result.hvp or (), expected.hvp or ()).items():
        if result.hvp and not same_bits(result.hvp[node], product):
            raise Mismatch(Place("hvp", node), product, result.hvp[node])


def _by_node(got: Sequence[Slot], expected: Sequence[Slot] | Mapping[int, Slot]) -> Mapping[int, Slot]:
    if isinstance(expected, Mapping):
        expect(len(got) > max(expected, default=-1), f"the result has only {len(got)} nodes")
        return expected
    expect(len(got) == len(expected), f"expected a tape of {len(expected)} nodes, got one of {len(got)}")
    return dict(enumerate(expected))
