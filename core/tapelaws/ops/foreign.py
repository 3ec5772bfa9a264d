"""What must be known of other libraries' values, without importing those libraries."""

from typing import Any

from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.shapes import MAX_RANK

_FOR_A_MASK = "; numpy.flatnonzero(mask) gives the indices of a mask"


def holds_bools(value: Any, depth: int = 0) -> bool:
    """Whether it is a bool, an array of bools, or a list with either in it."""
    if isinstance(value, list | tuple):
        if depth > MAX_RANK or set(map(type, value)) <= {int}:
            return False
        return any(holds_bools(item, depth + 1) for item in value)
    if (dtype := getattr(value, "dtype", None)) is None:
        return isinstance(value, bool)
    # NumPy's dtypes have a kind, and are slow to print. PyTorch's have only a name.
    return bool(dtype.kind == "b") if hasattr(dtype, "kind") else str(dtype).endswith("bool")


def require_no_bools(what: str, value: Any) -> None:
    """Python and PyTorch let a bool pass for 0 or 1, so a mask would be read as a list of indices. Targets
    are no such trap: there, a bool names one of two classes."""
    if what != "targets" and holds_bools(value):
        raise InvalidArgument(f"expected integers for {what}, not bools{_FOR_A_MASK * (what == 'indices')}")


def detached(value: Any, depth: int = 0) -> Any:
    """PyTorch gives out the elements of a tensor that requires a gradient only once it is detached."""
    if isinstance(value, list | tuple):
        is_plain = depth > MAX_RANK or set(map(type, value)) <= {int, float}
        return value if is_plain else [detached(item, depth + 1) for item in value]
    return value.detach() if getattr(value, "requires_grad", False) is True else value
