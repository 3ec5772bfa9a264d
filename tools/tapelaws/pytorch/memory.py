"""Our tensor for each of PyTorch's. It goes by their memory, and so follows views and writes in place."""

from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tapelaws.model.refusals import Unsupported
from tapelaws.model.tensors import Array, Shape, addresses
from tapelaws.ops import Tensor


class View(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int

    @staticmethod
    def of(x: Any) -> "View":
        return View(tuple(x.shape), tuple(x.stride()), x.storage_offset())

    @property
    def order(self) -> list[int]:
        """Its axes, from the longest stride to the shortest."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def is_dense(self) -> bool:
        extents = [self.shape[axis] for axis in self.order]
        return all(
            extents[k] == 1 or self.strides[axis] == prod(extents[k + 1 :])
            for k, axis in enumerate(self.order)
        )

    def covers(self, other: "View") -> bool:
        """Whether both have each element of one stretch of memory once."""
        is_as_long = (self.offset, prod(self.shape)) == (other.offset, prod(other.shape))
        return is_as_long and self.is_dense and other.is_dense

    def of_the_same_memory(self, value: Tensor, other: "View") -> Tensor:
        """`value` is that of `other`, which this view covers."""
        laid_out = value.transpose(other.order).reshape([self.shape[axis] for axis in self.order])
        return laid_out.transpose(np.argsort(self.order).tolist())


@dataclass
class _Storage:
    owner: Any
    """It keeps the memory from being used again."""
    whole: View
    views: dict[View, Tensor] = field(default_factory=dict)
    unread: str = ""
    """Why there is no tensor of ours for it, if there is none."""
    is_written: bool = False

    def places_of(self, view: View) -> Array:
        """Among the elements of the whole."""
        known, wanted = addresses(*self.whole).ravel(), addresses(*view).ravel()
        places = np.full(max(known.max(initial=0), wanted.max(initial=0)) + 1, -1)
        places[known] = np.arange(len(known))
        if (places[wanted] < 0).any():
            raise Unsupported("a view reaches memory outside the tensor that it is a view of")
        return np.asarray(places[wanted])


def storage_key(x: Any) -> int:
    return int(x.untyped_storage()._cdata)


class Memory:
    """A tensor that it does not hold is data: its elements are known, and exact."""

    def __init__(self) -> None:
        self._storages: dict[int, _Storage] = {}

    def holds(self, x: Any) -> bool:
        return storage_key(x) in self._storages

    def is_unread(self, x: Any) -> bool:
        return self.holds(x) and bool(self._storages[storage_key(x)].unread)

    def is_written(self, x: Any) -> bool:
        return self.holds(x) and self._storages[storage_key(x)].is_written

    def owner_of(self, x: Any) -> Any:
        return self._storages[storage_key(x)].owner

    def hold(self, x: Any, value: Tensor) -> None:
        """x is a new tensor, or a new view of one that is held."""
        self._storages.setdefault(storage_key(x), _Storage(x, View.of(x))).views.setdefault(View.of(x), value)

    def leave_unread(self, x: Any, why: str) -> None:
        self._storages.setdefault(storage_key(x), _Storage(x, View.of(x), unread=why))

    def read(self, x: Any) -> Tensor:
        storage, view = self._storages[storage_key(x)], View.of(x)
        if storage.unread:
            raise Unsupported(storage.unread)
        if view not in storage.views and view.covers(storage.whole):
            storage.views[view] = view.of_the_same_memory(storage.views[storage.whole], storage.whole)
        elif view not in storage.views:
            flat = storage.views[storage.whole].reshape(prod(storage.whole.shape))
            storage.views[view] = flat.index_select(0, storage.places_of(view).tolist()).reshape(view.shape)
        return storage.views[view]

    def write(self, x: Any, value: Tensor) -> None:
        """Every other view of that memory is then out of date, and is read from the whole again."""
        storage, view = self._storages[storage_key(x)], View.of(x)
        whole, count = value, prod(storage.whole.shape)
        if view != storage.whole and view.covers(storage.whole):
            whole = storage.whole.of_the_same_memory(value, view)
        elif view != storage.whole:
            sources = np.arange(count)
            sources[storage.places_of(view)] = count + np.arange(value.size)
            both = storage.views[storage.whole].reshape(count).concat(value.reshape(value.size), axis=0)
            whole = both.index_select(0, sources.tolist()).reshape(storage.whole.shape)
        storage.views, storage.unread = {view: value, storage.whole: whole}, ""
        storage.is_written = True
