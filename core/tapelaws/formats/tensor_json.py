"""A tensor as JSON: its shape, and its elements as IEEE words or as numbers."""

import math
from typing import Any

import numpy as np

from tapelaws.formats.json_values import Json
from tapelaws.model import shapes
from tapelaws.model.refusals import located
from tapelaws.model.tensors import Array, Dtype, Slot, hex_words, numpy_dtype

_NAMED_NUMBERS = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def encode_slot(slot: Slot) -> dict[str, Any] | None:
    """All NaNs are equal, so all are written as one word: equal results are then equal text."""
    if slot is None:
        return None
    nan = np.array(np.nan, slot.dtype) if slot.dtype.name == "bfloat16" else np.nan
    return {"shape": list(slot.shape), "hex": hex_words(np.where(np.isnan(slot), nan, slot))}


def decode_slot(slot: Json, dtype: Dtype) -> Slot:
    return None if slot.raw is None else decode_tensor(slot, dtype)


def decode_tensor(tensor: Json, dtype: Dtype) -> Array:
    numpy_dtype(dtype)
    members = tensor.record(["shape"], ["hex", "data"])
    if ("hex" in members) == ("data" in members):
        raise tensor.invalid("a tensor needs exactly one of the keys 'hex' and 'data'")
    shape = members["shape"].integers()
    elements = _words(members["hex"], dtype) if "hex" in members else _numbers(members["data"], dtype)
    with located(tensor.path):
        return elements.reshape(shapes.holding(shape, elements.size))


def _words(digits: Json, dtype: Dtype) -> Array:
    size = np.dtype(dtype).itemsize
    try:
        return np.frombuffer(bytes.fromhex(digits.text()), f">u{size}").astype(f"u{size}").view(dtype)
    except ValueError:
        raise digits.invalid(f"expected {2 * size} hex digits for each {dtype} element") from None


def _numbers(data: Json, dtype: Dtype) -> Array:
    wide = np.array(decode_numbers(data), np.float64)
    with np.errstate(over="ignore", under="ignore"):
        elements = wide.astype(dtype)
    for index in np.flatnonzero(np.isinf(elements) & np.isfinite(wide)):
        raise data.item(int(index)).invalid(
            f'{wide[index]} is too large for {dtype}; for an infinity, write "inf"'
        )
    return elements


def decode_numbers(numbers: Json) -> list[float]:
    return [
        raw if type(raw) is float else decode_number(numbers.item(index))
        for index, raw in enumerate(numbers.raw_items())
    ]


def decode_number(number: Json) -> float:
    if isinstance(number.raw, str) and number.raw in _NAMED_NUMBERS:
        return _NAMED_NUMBERS[number.raw]
    if isinstance(number.raw, bool) or not isinstance(number.raw, int | float):
        raise number.expected('a number, "inf", "-inf" or "nan"')
    try:
        return float(number.raw)
    except OverflowError:
        raise number.invalid("this integer is too large for a float") from None


def encode_number(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)
