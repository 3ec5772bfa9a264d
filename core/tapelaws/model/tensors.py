"""Tensors as NumPy arrays, and what it means for two of them to have the same bits."""

from functools import cache
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Slot: TypeAlias = Array | None
"""Where a node keeps its gradient. An empty slot is not a gradient of zeros."""

Dtype: TypeAlias = Literal["float32", "float64", "bfloat16", "float16"]
Profile: TypeAlias = Literal["strict", "fast"]
DTYPES: tuple[Dtype, ...] = ("float32", "float64")
"""Those of the engine."""
HALF_DTYPES: tuple[Dtype, ...] = ("bfloat16", "float16")
ALL_DTYPES = DTYPES + HALF_DTYPES
PROFILES: tuple[Profile, ...] = ("strict", "fast")


def numpy_dtype(name: Any) -> np.dtype[Any]:
    """Call it wherever the name of a dtype comes in. Importing ml_dtypes takes a second, so that waits for
    the first bfloat16, and from then on NumPy knows it by name."""
    if isinstance(name, str) and name == "bfloat16":
        import_module("ml_dtypes")
    return np.dtype(name)  # type: ignore[no-any-return]


def finfo(dtype: Any) -> Any:
    known = numpy_dtype(dtype)
    return (import_module("ml_dtypes") if dtype_name(known) == "bfloat16" else np).finfo(known)


def widened_dtype(dtype: Dtype) -> Dtype:
    """The one in which tensors of this dtype are computed."""
    return "float32" if dtype in HALF_DTYPES else dtype


def addresses(shape: Shape, strides: Shape, offset: int) -> Array:
    """Where each element of a strided view lies, counted in elements."""
    places = np.full(shape, offset)
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        places += stride * np.arange(extent).reshape(extent, *[1] * (len(shape) - axis - 1))
    return places


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy takes as long to work it out as to add two small arrays."""
    return dtype.name


def widened(x: Array) -> Array:
    return x.astype(np.float32) if dtype_name(x.dtype) in HALF_DTYPES else x


def differing_elements(a: Array, b: Array) -> Array:
    """The flat indices at which two like arrays differ. All NaNs are equal; +0.0 and -0.0 are not."""
    same = ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
    return np.flatnonzero(~same)


def same_bits(a: Slot, b: Slot) -> bool:
    """Whether two slots are both empty, or hold the same dtype, shape and elements."""
    if a is None or b is None:
        return a is b
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return a.tobytes() == b.tobytes() or differing_elements(a, b).size == 0


def hex_words(array: Array) -> str:
    """The IEEE words in row-major order, each big-endian."""
    return array.view(f"u{array.itemsize}").astype(f">u{array.itemsize}").tobytes().hex()
