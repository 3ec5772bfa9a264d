"""DLPack. NumPy makes and reads the capsules of host memory, and CuPy those of a GPU's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tapelaws.engine._native import DeviceArray, Parameter, Tensor
from tapelaws.engine.devices import gpu
from tapelaws.model.tensors import DTYPES, Shape
from tapelaws.ops.foreign import detached

HOST, CUDA = 1, 2


def array_of(elements: DeviceArray, dtype: Any = None, copy: bool | None = None) -> Any:
    if copy is False and not elements.on_host:
        raise ValueError(f"an array on {elements.device} cannot be read on the host without a copy")
    return np.asarray(elements.array, dtype, copy=copy)


def place_of(elements: DeviceArray) -> tuple[int, int]:
    return (CUDA, gpu().index) if elements.device == "cuda" else (HOST, 0)


def capsule_of(
    elements: DeviceArray,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if elements.device == "cuda" and (dl_device is None or dl_device[0] != HOST):
        return gpu().lend(elements, bool(copy), stream=stream, max_version=max_version, dl_device=dl_device)
    if copy is False and not elements.on_host:
        raise BufferError(f"an array on {elements.device} cannot be read on the host without a copy")
    # Before version 1, a capsule cannot say that its memory is read-only.
    can_share = elements.on_host and (copy is False or (copy is None and (max_version or (0, 0)) >= (1, 0)))
    array: Any = elements.array if can_share else elements.array.copy()
    return array.__dlpack__(max_version=max_version, dl_device=dl_device)


def is_on_a_gpu(value: Any) -> bool:
    is_foreign = hasattr(value, "__dlpack_device__") and not isinstance(value, Tensor | Parameter)
    return is_foreign and value.__dlpack_device__()[0] == CUDA


def on_the_host(value: Any) -> Any:
    """`value`, in a form that `numpy.asarray` reads."""
    value = detached(value)
    if is_on_a_gpu(value):
        return gpu().borrow(value).get()
    return (
        np.from_dlpack(value) if hasattr(value, "__dlpack__") and not hasattr(value, "__array__") else value
    )


def copied_on_gpu(value: Any, allocate: Callable[[Shape, bool], DeviceArray]) -> DeviceArray | None:
    """None for what must go through the host, which is also where the reasons for an error are given."""
    try:
        source = gpu().borrow(detached(value)) if is_on_a_gpu(value) else None
    except (TypeError, ValueError, BufferError, RuntimeError):
        return None
    if source is None or source.dtype.name not in DTYPES or source.device.id != gpu().index:
        return None
    copy = allocate(source.shape, source.dtype.name == "float64")
    gpu().fill(copy, source)
    return copy
