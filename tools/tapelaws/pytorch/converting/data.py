"""What a forward pass works out exactly from ids and masks. PyTorch does that again at each call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from tapelaws.model.tensors import Array
from tapelaws.pytorch.calls import Call
from tapelaws.pytorch.conversions import to_numpy
from tapelaws.pytorch.memory import View, storage_key


class Place(NamedTuple):
    """A tensor, as a view of a numbered storage. So views need no replay, and writes show through them."""

    storage: int
    view: View
    dtype: Any

    def among(self, storages: Sequence[Any]) -> Any:
        shape, strides, offset = self.view
        return torch.empty(0, dtype=self.dtype).set_(storages[self.storage], offset, shape, strides)


class _Replay(NamedTuple):
    storages: list[Any]
    readings: dict[int, Array]


class _AnotherPath(Exception):
    """On these inputs, the module's Python code would see something that it did not see in the trace."""


class DataProgram:
    def __init__(self) -> None:
        self._steps: list[Callable[[_Replay], None]] = []
        self._readings = 0

    def add(self, step: Callable[[_Replay], None]) -> None:
        self._steps.append(step)

    def add_reading(self, place: Place) -> int:
        number, self._readings = self._readings, self._readings + 1
        self.add(lambda replay: replay.readings.update({number: to_numpy(place.among(replay.storages))}))
        return number

    def readings(self, inputs: Sequence[Any]) -> dict[int, Array] | None:
        """None if the trace does not hold for these inputs. They are left as they are."""
        replay = _Replay([own_copy(x).untyped_storage() for x in inputs], {})
        try:
            for step in self._steps:
                step(replay)
        except _AnotherPath:
            return None
        return replay.readings


def own_copy(x: Any) -> Any:
    return torch.empty(x.shape, dtype=x.dtype, device="cpu").copy_(x.detach())


class DataRecorder:
    def __init__(self) -> None:
        self.program = DataProgram()
        self._numbers: dict[int, int] = {}
        self._alive: list[Any] = []
        """So that no other storage gets the key of one that is numbered."""
        self._borrowed: set[int] = set()
        """The storages of tensors that are neither inputs nor made by the forward pass."""
        self._written: set[int] = set()

    def take_input(self, x: Any) -> Any:
        """All inputs come before any op. The trace uses the copy that this returns."""
        self._number(copy := own_copy(x))
        return copy

    def take_literal(self, x: Any) -> None:
        """`torch.tensor` has just made it, and would make it again."""
        if storage_key(x) not in self._numbers:
            self._number(x)
            kept = x.untyped_storage().clone()
            self.program.add(lambda replay: replay.storages.append(kept.clone()))

    def run(self, call: Call) -> Any:
        leaves, tree = tree_flatten((tuple(call.args), dict(call.kwargs)))
        leaves = [self.place(x) if torch.is_tensor(x) else x for x in leaves]
        if call.target is not None:
            self.note_write(call.target)
        results = call.run()
        seen = [self._seen(y) for y in tree_leaves(results)]
        self.program.add(partial(_run_again, call.op, leaves, tree, seen))
        return results

    def note_write(self, x: Any) -> None:
        if self.place(x).storage in self._borrowed:
            raise NotImplementedError("it writes a tensor that outlives the call and is no buffer")
        self._written.add(storage_key(x))

    def is_written(self, x: Any) -> bool:
        return storage_key(x) in self._written

    def reading(self, x: Any) -> int:
        """The number under which a replay gives x's elements as they are at this point."""
        return self.program.add_reading(self.place(x))

    def guard(self, x: Any, feature: Callable[[Array], Any] = np.asarray) -> None:
        """The trace holds only where x has the same elements, or the same feature of them."""
        place, expected = self.place(x), feature(to_numpy(x))

        def step(replay: _Replay) -> None:
            if not np.array_equal(feature(to_numpy(place.among(replay.storages))), expected, equal_nan=True):
                raise _AnotherPath

        self.program.add(step)

    def place(self, x: Any) -> Place:
        if storage_key(x) not in self._numbers:
            self._borrowed.add(self._number(x))
            storage = x.untyped_storage()
            self.program.add(lambda replay: replay.storages.append(storage))
        return Place(self._numbers[storage_key(x)], View.of(x), x.dtype)

    def _number(self, x: Any) -> int:
        self._alive.append(x.untyped_storage())
        return self._numbers.setdefault(storage_key(x), len(self._numbers))

    def _seen(self, result: Any) -> Any:
        if not torch.is_tensor(result):
            return repr(result)
        return Place(self._number(result), View.of(result), result.dtype)


def _run_again(op: Any, leaves: Sequence[Any], tree: Any, seen: Sequence[Any], replay: _Replay) -> None:
    args, kwargs = tree_unflatten(
        [x.among(replay.storages) if isinstance(x, Place) else x for x in leaves], tree
    )
    for result, before in zip(tree_leaves(op(*args, **kwargs)), seen, strict=True):
        if not isinstance(before, Place):
            if repr(result) != before:
                raise _AnotherPath
        elif View.of(result) != before.view:
            raise _AnotherPath
        elif before.storage == len(replay.storages):
            replay.storages.append(result.untyped_storage())
