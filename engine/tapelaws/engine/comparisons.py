"""`==`, `in` and truth by value, as in PyTorch. Hashes stay by identity, so dicts and sets still work."""

import operator
from collections.abc import Callable
from math import prod
from numbers import Number
from typing import Any

import numpy as np

from tapelaws.engine._native import Parameter, Tensor
from tapelaws.engine.exchange import on_the_host
from tapelaws.model.refusals import ShapeMismatch


def _has_elements(other: object) -> bool:
    """Anything else, such as None, is simply unequal."""
    is_array = hasattr(type(other), "__array__") or hasattr(other, "__dlpack__")
    return is_array or isinstance(other, Number | list | tuple)


def _equal(self: Tensor, other: Any) -> Any:
    return self.equal(other) if _has_elements(other) else NotImplemented


def _unequal(self: Tensor, other: Any) -> Any:
    return 1.0 - self.equal(other) if _has_elements(other) else NotImplemented


def _contains(self: Tensor | Parameter, other: Any) -> bool:
    return bool(np.asarray(self == other).any())


def _truth(self: Tensor | Parameter) -> bool:
    if prod(self.shape) != 1:
        raise ShapeMismatch(
            f"only a tensor of one element is true or false, not one of shape {list(self.shape)}; "
            "use .value.any() or .value.all(), and `is` or a set to look for the object itself"
        )
    return bool(self.value)


class _OfTwoParameters(np.ndarray[Any, Any]):
    """A list's `in`, `index` and `remove` ask for its truth, and must tell equal parameters apart."""

    by_identity: bool | None = None

    def __bool__(self) -> bool:
        return super().__bool__() if self.by_identity is None else self.by_identity


def _by_value(compare: Callable[[Any, Any], Any]) -> Callable[[Parameter, Any], Any]:
    """A parameter is on no tape, so the result is NumPy's."""

    def method(self: Parameter, other: Any) -> Any:
        if isinstance(other, Tensor) or not _has_elements(other):
            return NotImplemented
        if isinstance(other, Parameter) and compare in (operator.eq, operator.ne):
            by_identity = compare(id(self), id(other))
            try:
                result = np.asarray(compare(self.value, other.value)).view(_OfTwoParameters)
            except ValueError:  # The shapes do not broadcast.
                return by_identity
            result.by_identity = by_identity
            return result
        # A Python number stays one, so that NumPy rounds it to the parameter's dtype.
        return compare(self.value, other if isinstance(other, Number) else np.asarray(on_the_host(other)))

    return method


_BOTH: dict[str, object] = {"__bool__": _truth, "__contains__": _contains}
TENSOR_METHODS = _BOTH | {"__eq__": _equal, "__ne__": _unequal}
PARAMETER_METHODS = _BOTH | {
    f"__{name}__": _by_value(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
