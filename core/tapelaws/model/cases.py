"""A tape case, which is what a backend is asked, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tapelaws.model.tensors import ALL_DTYPES, DTYPES, Array, Dtype, Profile, Shape, Slot, dtype_name


@dataclass(frozen=True)
class Layout:
    """How an input lies in memory: `order` lists its axes from the outermost, `steps` spaces each out."""

    order: tuple[int, ...]
    steps: tuple[int, ...]

    @property
    def is_permuted(self) -> bool:
        return self.order != tuple(sorted(self.order))

    @property
    def has_gaps(self) -> bool:
        """Or runs backwards."""
        return any(step != 1 for step in self.steps)

    def store(self, value: Array) -> Array:
        """A view that equals `value`, with NaN in the gaps between its elements."""
        extents = [value.shape[axis] * abs(self.steps[axis]) for axis in self.order]
        memory = np.full(extents, np.nan, value.dtype).transpose(np.argsort(self.order))
        every_step: Any = (*(slice(None, None, step) for step in self.steps), ...)
        view: Array = memory[every_step]
        view[...] = value
        return view


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    args: tuple[int, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
    layout: Layout | None = None
    definition: "Definition | None" = None
    """Of a user's op, so that the node can be run where that op is not registered."""

    def stored_fields(self) -> Mapping[str, Any]:
        """The fields as a backend should receive them: a source's value lies in its layout."""
        if self.layout is None:
            return self.fields
        return {**self.fields, "value": self.layout.store(self.fields["value"])}


@dataclass(frozen=True, eq=False)
class Program:
    """A function as nodes. Its inputs have the first ids, and its constants are float64."""

    inputs: int
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    targets: tuple[int, ...] = ()
    """In a derivative, the position of the operand that each output is sent to."""
    shapes: tuple[Shape, ...] = ()


@dataclass(frozen=True, eq=False)
class Definition:
    body: Program
    derivative: Program | None = None
    """Its inputs are the cotangent, the op's value, and then the operands."""


@dataclass(frozen=True, eq=False)
class Backward:
    """Sweep from `output`, whose working slot starts as `seed` (ones, if there is none)."""

    output: int
    seed: Array | None = None


@dataclass(frozen=True, eq=False)
class Sweep:
    """Sweep from given working slots, one a node. Only the nodes from `floor` to `count - 1` send."""

    slots: tuple[Slot, ...]
    count: int
    floor: int = 0


@dataclass(frozen=True)
class ZeroGrad:
    """Empty every lasting slot."""


@dataclass(frozen=True, eq=False)
class Attempt:
    """Record a node or take a step; if that is refused, note the error and go on."""

    action: Node | Backward | Sweep


@dataclass(frozen=True, eq=False)
class Direction:
    """Along which to differentiate `output`, or its gradient. There is a tangent for each node, and only a
    leaf's is set."""

    output: int
    tangents: tuple[Slot, ...]
    seed: Array | None = None
    """The cotangent of that gradient. None is ones."""


Step: TypeAlias = Backward | Sweep | ZeroGrad | Attempt


@dataclass(frozen=True, eq=False)
class TapeCase:
    nodes: tuple[Node, ...]
    steps: tuple[Step, ...] = ()
    dtype: Dtype = "float32"
    profile: Profile = "strict"
    dense_grads: bool = False
    """Read an empty slot as zeros."""
    jvp: Direction | None = None
    hvp: Direction | None = None

    @property
    def directions(self) -> dict[str, Direction]:
        """By feature."""
        return {name: one for name, one in (("jvp", self.jvp), ("hvp", self.hvp)) if one}

    @cached_property
    def dtypes(self) -> list[Dtype]:
        """Of each node."""
        return dtypes_of(self.nodes)


@dataclass(frozen=True, eq=False)
class TapeResult:
    values: Sequence[Slot]
    grads: Sequence[Slot]
    refusals: Sequence[str | None] = ()
    """For each attempt, the name of its error, or None if it went through."""
    tangent: Slot = None
    """Of the output of `jvp`."""
    hvp: Sequence[Slot] | None = None
    """For each node. An empty slot is zeros."""


def dtype_of(node: Node, older: Sequence[Dtype]) -> Dtype:
    """That which it casts to, or that of its value or first operand. For an invalid node it means nothing."""
    if node.op == "cast" and node.fields.get("dtype") in ALL_DTYPES:
        dtype: Dtype = node.fields["dtype"]
        return dtype
    if not node.args:
        name = dtype_name(np.asarray(node.fields.get("value")).dtype)
        return name if name in ALL_DTYPES else "float32"
    return older[node.args[0]] if 0 <= node.args[0] < len(older) else [*older, DTYPES[0]][0]


def dtypes_of(nodes: Sequence[Node]) -> list[Dtype]:
    dtypes: list[Dtype] = []
    for node in nodes:
        dtypes.append(dtype_of(node, dtypes))
    return dtypes
