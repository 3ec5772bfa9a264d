"""Writes a tape the way a person would: `x = leaf [1.0];  a = x * x;  backward(a)`."""

from itertools import starmap

import numpy as np

from tapelaws.model.cases import Attempt, Backward, Direction, Node, Step, Sweep, TapeCase
from tapelaws.model.tensors import Array, differing_elements
from tapelaws.ops.registry import OPS

MAX_ELEMENTS = 12
MAX_STATEMENTS = 24
LAST_STATEMENTS = 4


def show_tensor(tensor: Array) -> str:
    if not 0 < tensor.size <= MAX_ELEMENTS:
        return f"<shape {list(tensor.shape)}{_summary(tensor.ravel()) if tensor.size else ''}>"
    if tensor.ndim == 0:
        return str(tensor[()])
    return "[" + ", ".join(show_tensor(np.asarray(part)) for part in tensor) + "]"


def _summary(elements: Array) -> str:
    """Shrinking leaves most elements of a large tensor alike, so the others are the ones that matter."""
    values, counts = np.unique(elements, return_counts=True)
    usual = values[counts.argmax()]
    others = differing_elements(elements, np.full_like(elements, usual))
    if len(others) > MAX_ELEMENTS // 2:
        return f", from {values[0]!s} to {values[-1]!s}"
    return f", all {usual!s}" + "".join(f", element {element} is {elements[element]!s}" for element in others)


class Notation:
    def __init__(self, case: TapeCase) -> None:
        self.case = case
        sources, computed = iter("xyzuvw"), iter("abcdefghijkmpqrst")
        self.names = [next(computed if node.args else sources, f"n{k}") for k, node in enumerate(case.nodes)]

    def name(self, k: int) -> str:
        return self.names[k] if 0 <= k < len(self.names) else f"n{k}"

    def place(self, what: str, k: int) -> str:
        return f"{what} of {self.name(k)} (node {k})"

    def expression(self, node: Node) -> str:
        args = [self.name(k) for k in node.args]
        if node.op in OPS and (infix := OPS[node.op].infix):
            return f" {infix} ".join(args)
        settings = [f"{key}={_show_field(field)}" for key, field in node.fields.items() if key != "value"]
        if node.args:
            return f"{node.op}({', '.join([*args, *settings])})"
        if node.layout:
            settings.append(f"order={list(node.layout.order)} steps={list(node.layout.steps)}")
        return " ".join([node.op, show_tensor(node.fields["value"]), *settings])

    def step(self, step: Node | Step) -> str:
        match step:
            case Node():
                return self.expression(step)
            case Backward(output, cotangent):
                given = "" if cotangent is None else f", seed={show_tensor(cotangent)}"
                return f"backward({self.name(output)}{given})"
            case Sweep(slots, count, floor):
                parts = [f"{self.name(k)}: {show_tensor(s)}" for k, s in enumerate(slots) if s is not None]
                if count != len(self.names):
                    parts.append(f"count={count}")
                if floor:
                    parts.append(f"floor={floor}")
                return f"sweep({', '.join(parts)})"
            case Attempt(action):
                return f"try {self.step(action)}"
        return "zero_grad()"

    def direction(self, feature: str, direction: Direction) -> str:
        parts = [
            f"d{self.name(k)}={show_tensor(t)}" for k, t in enumerate(direction.tangents) if t is not None
        ]
        parts += [] if direction.seed is None else [f"seed={show_tensor(direction.seed)}"]
        return f"{feature}({', '.join([self.name(direction.output), *parts])})"

    def statements(self) -> list[str]:
        lines = [f"{self.name(k)} = {self.expression(node)}" for k, node in enumerate(self.case.nodes)]
        directions = starmap(self.direction, self.case.directions.items())
        return [*abridged(lines, "nodes"), *map(self.step, self.case.steps), *directions]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def abridged(lines: list[str], noun: str) -> list[str]:
    hidden = len(lines) - MAX_STATEMENTS
    if hidden <= 1:
        return lines
    first, last = lines[: MAX_STATEMENTS - LAST_STATEMENTS], lines[-LAST_STATEMENTS:]
    return [*first, f"... {hidden} more {noun} ...", *last]


def _show_field(field: object) -> str:
    if not isinstance(field, tuple):
        return str(field)
    return str(list(field)) if len(field) <= MAX_ELEMENTS else f"<{len(field)} numbers>"
