"""Turns what users pass into what the native module reads, or says why it cannot."""

import operator
from typing import Any

import numpy as np

from tapelaws.engine import _native
from tapelaws.engine.exchange import on_the_host
from tapelaws.model.refusals import DtypeMismatch, InvalidArgument, OutOfMemory
from tapelaws.model.shapes import MAX_RANK
from tapelaws.model.tensors import DTYPES, Array
from tapelaws.ops.foreign import require_no_bools


def contiguous_floats(value: Any, plain_dtype: str) -> Array:
    """An array keeps its dtype, since converting would round. Python numbers take `plain_dtype`."""
    _require_no_node(value)
    _require_no_mask(value)
    try:
        with np.errstate(all="ignore"):
            array = np.asarray(on_the_host(value), plain_dtype if _is_plain(value) else None)
            if array.dtype.name in DTYPES:
                return np.require(array, array.dtype.name, ["C_CONTIGUOUS", "ALIGNED"])
    except MemoryError as error:
        raise OutOfMemory(str(error)) from None
    except (TypeError, ValueError, OverflowError, RuntimeError, BufferError) as error:
        raise InvalidArgument(f"cannot read this {type(value).__name__} as an array: {error}") from None
    found = type(value).__name__ if array.dtype.kind in "OU" else array.dtype.name
    raise DtypeMismatch(f"expected numbers in float32 or float64, not {found}")


def _require_no_node(value: Any, depth: int = 0) -> None:
    """NumPy would read a tensor in a list as its value, and its gradient would be lost."""
    if isinstance(value, _native.Parameter):
        raise InvalidArgument("put a Parameter on the tape first, with tape.leaf(parameter)")
    if isinstance(value, _native.Tensor):
        advice = "a.concat(b, c) joins tensors" if depth else "tensor.value gives its array"
        raise InvalidArgument(
            f"expected an array, not {'a list of tensors' if depth else 'a tensor'}; {advice}"
        )
    for item in value if isinstance(value, list | tuple) and depth <= MAX_RANK else ():
        _require_no_node(item, depth + 1)


def _require_no_mask(value: Any) -> None:
    if np.ma.is_masked(value):
        raise InvalidArgument("a masked array has elements with no value; fill them first")


def _is_plain(value: Any) -> bool:
    """Whether `value` is made of Python numbers alone, and so has no dtype of its own."""
    return all(map(_is_plain, value)) if isinstance(value, list | tuple) else type(value) in (int, float)


def integer(value: Any, what: str) -> int:
    require_no_bools(what, value)
    if np.iterable(value) or not hasattr(value, "__index__"):
        raise InvalidArgument(f"{what} must be an integer, not {type(value).__name__}")
    return integers(value, what)[0]


def integers(value: Any, what: str) -> list[int]:
    _require_no_mask(value)
    require_no_bools(what, value)
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, _native.Tensor | _native.Parameter):
            array = np.asarray(on_the_host(value))
            value = array.tolist() if array.dtype.kind in "iu" else array
        items = list(value) if np.iterable(value) else [value]
        require_no_bools(what, items)  # An iterator shows its items only now.
        listed = [operator.index(item) for item in items]
    except (TypeError, RuntimeError, BufferError):
        raise InvalidArgument(f"{what} must be a flat list of integers") from None
    if not all(-(2**63) <= item < 2**63 for item in listed):
        raise InvalidArgument(f"{what} must fit in 64 bits")
    return listed
