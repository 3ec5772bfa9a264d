"""What a filter sees of a gradient on a GPU."""

from math import prod
from typing import Any

from numpy.lib.mixins import NDArrayOperatorsMixin

from tapelaws.engine._native import DeviceArray


class OnDevice(NDArrayOperatorsMixin):
    """Stands in for an array on a GPU. It is copied to the host only if a filter looks at its elements."""

    def __init__(self, gradient: DeviceArray) -> None:
        self._gradient = gradient
        self.shape, self.dtype = gradient.shape, gradient.dtype
        self.ndim, self.size = len(self.shape), prod(self.shape)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return self._gradient.array.__array__(*args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(
            *(self._gradient.array if one is self else one for one in inputs), **kwargs
        )

    def __getattr__(self, name: str) -> Any:
        # NumPy would keep a pointer from `__array_interface__` past the copy's life.
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._gradient.array, name)

    def __getitem__(self, index: Any) -> Any:
        return self._gradient.array[index]

    def __len__(self) -> int:
        return len(self._gradient.array)

    def __bool__(self) -> bool:
        return bool(self._gradient.array)

    def __float__(self) -> float:
        return float(self._gradient.array)
