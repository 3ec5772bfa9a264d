"""The kinds of an op's fields, which come from its annotations."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from typing_extensions import TypeAliasType

from tapelaws.ops.fields import signature_of

# What `type` statements make. Python 3.11 lacks them, and so cannot have the NumPy that uses one for NDArray.
Scalar = TypeVar("Scalar")
NDArray = TypeAliasType("NDArray", np.ndarray[Any, np.dtype[Scalar]], type_params=(Scalar,))
Axes = TypeAliasType("Axes", int | Sequence[int])


def test_an_alias_stands_for_its_value():
    def function(*, value: NDArray[Any], over: Axes | None = None): ...

    *_, fields = signature_of(function)
    assert [field.kind for field in fields.values()] == ["tensor", "integer or integers"]
