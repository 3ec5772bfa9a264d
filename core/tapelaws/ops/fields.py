"""The settings of an op, which are read from the signature of its function."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, TypeAlias, Union, get_args, get_origin

import numpy as np

from tapelaws.model.refusals import InvalidArgument
from tapelaws.ops.foreign import require_no_bools

Fields: TypeAlias = Mapping[str, Any]
Integers: TypeAlias = Sequence[int]
REQUIRED = inspect.Parameter.empty

_KINDS: Mapping[frozenset[object], str] = {
    frozenset([bool]): "flag",
    frozenset([int]): "integer",
    frozenset([float]): "number",
    frozenset([str]): "text",
    frozenset([Sequence]): "integers",
    frozenset([int, Sequence]): "integer or integers",
    frozenset([np.ndarray]): "tensor",
}


@dataclass(frozen=True)
class Field:
    kind: str
    default: Any = REQUIRED

    @property
    def takes_integers(self) -> bool:
        return self.kind.startswith("integer")

    def checked(self, name: str, value: Any) -> Any:
        is_flag = isinstance(value, bool | np.bool_)
        if self.takes_integers:
            require_no_bools(name, value)
        match self.kind:
            case "flag" if is_flag:
                return bool(value)
            case "text" if isinstance(value, str):
                return value
            case "number" if isinstance(value, Real) and not is_flag:
                return float(value)
            case _ if self.takes_integers and isinstance(value, Integral):
                return (int(value),) if self.kind == "integers" else int(value)
            case "integers" | "integer or integers":
                try:
                    require_no_bools(name, items := tuple(value))  # An iterator shows its items only now.
                    return tuple(map(operator.index, items))
                except TypeError:
                    pass
        raise InvalidArgument(f"{name} takes {self.kind} values, not {value!r}")


def signature_of(function: Callable[..., Any]) -> tuple[int, float, dict[str, Field]]:
    """The least and the most operands, and the fields.

    A field comes after `*`, or has a default other than None. An operand with that default is optional.
    """
    least, most, fields = 0, 0.0, {}
    for name, given in inspect.signature(function, eval_str=True).parameters.items():
        if given.kind is given.VAR_POSITIONAL:
            least, most = max(least, 1), inf
        elif name == "axes" or given.kind is given.KEYWORD_ONLY or given.default not in (REQUIRED, None):
            fields[name] = Field(_kind_of(given), given.default)
        else:
            least, most = least + (given.default is REQUIRED), most + 1
    return least, most if most == inf else int(most), fields


def _kind_of(parameter: inspect.Parameter) -> str:
    stated = parameter.annotation
    if stated is REQUIRED:
        stated = Sequence if parameter.name == "axes" else type(parameter.default)
    types = _types_in(stated) - {NoneType}
    if kind := _KINDS.get(frozenset(Sequence if one in (list, tuple) else one for one in types)):
        return kind
    raise InvalidArgument(f"annotate the field {parameter.name} as bool, int, float, str or Sequence[int]")


def _types_in(annotation: Any) -> set[Any]:
    """Each type that it allows, without its parameters."""
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return {one for option in get_args(annotation) for one in _types_in(option)}
    # A `type` statement hides its value behind an alias. NumPy 2.5 makes NDArray that way.
    return _types_in(origin.__value__) if hasattr(origin, "__value__") else {origin}
