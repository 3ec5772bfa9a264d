"""A real GPU. CuPy allocates, copies and loads here, and does no arithmetic."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from typing import Any

import numpy as np

from tapelaws.engine._native import DeviceArray
from tapelaws.engine.cuda.driver import Driver
from tapelaws.engine.cuda.source import cached_binary, kernel_sources
from tapelaws.model.refusals import OutOfMemory, Unavailable

DRIVER_LIBRARY = "libcuda.so.1"


class Gpu(Driver[Any]):
    """Keeps to the device that is current when it is made, and to that device's default stream.

    native/cuda/stream.cpp queues launches and small uploads itself, with the addresses that it gets here.
    """

    max_blocks = 2**31 - 1
    staging_bytes = 8 << 20

    def __init__(self) -> None:
        try:
            import cupy

            from tapelaws.engine.cuda import nvrtc
        except ImportError as error:
            raise Unavailable(
                "cuda needs an NVIDIA GPU and pip install '.[cuda]' ('.[cuda12]' for CUDA 12), but "
                f"{error.name or 'CuPy'} cannot be imported; cuda-emulated runs the same kernels with neither"
            ) from None
        self._cupy = cupy
        try:
            self._device = cupy.cuda.Device()
            capability = int(self._device.compute_capability)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise Unavailable(
                f"no GPU can be used ({error}); cuda-emulated runs the same kernels without one"
            ) from None
        architecture = nvrtc.architecture_of(capability)
        sources, recipe = kernel_sources(), (architecture, nvrtc.OPTIONS, nvrtc.version())
        cubin = cached_binary(sources, recipe, lambda: nvrtc.compile_kernels(sources, architecture).cubin)
        with self._on_device():
            self.processors = self._device.attributes["MultiProcessorCount"]
            self._module = cupy.cuda.Module()
            self._module.load(cubin)
            self.context: int = cupy.cuda.driver.ctxGetCurrent()
            self.staging = cupy.cuda.alloc_pinned_memory(self.staging_bytes)

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        with self._with_our_errors(), self._device, self._cupy.cuda.Stream.null:
            yield

    @contextmanager
    def _with_our_errors(self) -> Iterator[None]:
        """A CUDA error may come from any earlier launch and corrupts all later ones, so it ends the run."""
        cuda = self._cupy.cuda
        try:
            yield
        except MemoryError as error:
            raise OutOfMemory(f"on the GPU: {error}") from None
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            raise Unavailable(f"the GPU failed: {error}") from None

    def allocate(self, size: int) -> Any:
        with self._on_device(), suppress(MemoryError):
            return self._cupy.cuda.alloc(size)
        return None

    def upload(self, memory: Any, source: memoryview) -> None:
        with self._on_device():
            memory.copy_from_host(_address(source), source.nbytes)

    def download(self, memory: Any, target: memoryview) -> None:
        with self._on_device():
            memory.copy_to_host(_address(target), target.nbytes)

    def kernel(self, name: str) -> int:
        with self._on_device():
            return int(self._module.get_function(name).ptr)

    def driver_function(self, name: str) -> int | None:
        """CuPy has loaded the driver by now, and keeps it loaded."""
        return ctypes.cast(getattr(ctypes.CDLL(DRIVER_LIBRARY), name), ctypes.c_void_p).value

    @property
    def index(self) -> int:
        return int(self._device.id)

    def lend(self, elements: DeviceArray, copy: bool, **request: Any) -> Any:
        """A DLPack capsule. CuPy makes the consumer's stream wait for ours."""
        with self._on_device():
            view = self._view(elements)
            return (view.copy() if copy else view).__dlpack__(**request)

    def borrow(self, foreign: Any) -> Any:
        """Another library's array as CuPy's. It is fully written, so any stream may read it.

        A producer orders the consumer's stream after its own current one. If the producer is CuPy, entering
        our stream first would hide the stream that is still writing the array.
        """
        with self._with_our_errors():
            array = self._cupy.from_dlpack(foreign)
            with array.device:
                self._cupy.cuda.get_current_stream().synchronize()
            return array

    def fill(self, elements: DeviceArray, source: Any) -> None:
        with self._on_device():
            self._view(elements).reshape(source.shape)[...] = source
            self._cupy.cuda.Stream.null.synchronize()  # Its owner may reuse the source on another stream.

    def _view(self, elements: DeviceArray) -> Any:
        cuda, size = self._cupy.cuda, prod(elements.shape) * elements.dtype.itemsize
        memory = cuda.UnownedMemory(elements.address, size, owner=elements, device_id=self.index)
        return self._cupy.ndarray(elements.shape, elements.dtype, cuda.MemoryPointer(memory, 0))


def _address(view: memoryview) -> int:
    return int(np.frombuffer(view, np.uint8).ctypes.data)
