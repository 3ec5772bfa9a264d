"""The abstract tensor that bodies and derivatives are written against."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.tensors import Shape
from tapelaws.ops.conveniences import Conveniences
from tapelaws.ops.fields import Fields
from tapelaws.ops.foreign import detached
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, SHORTHANDS

if TYPE_CHECKING:
    from tapelaws.ops.interpreter import Interpreter


def _operator(name: str, is_reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def method(self: "Tensor", other: Any) -> "Tensor":
        return self._apply_op(OPS[name], [other, self] if is_reflected else [self, other], {})

    return method


class Tensor(Conveniences):
    """It has a shape, Python's arithmetic, and each op as a method. Its elements cannot be read."""

    __slots__ = ("_held", "_interpreter", "shape")
    __array_ufunc__ = None  # So that `array * tensor` comes here, and not to NumPy.

    def __init__(self, interpreter: "Interpreter[Any]", held: Any) -> None:
        self._interpreter, self._held = interpreter, held
        self.shape: Shape = held.shape

    @property
    def dtype(self) -> str:
        return self._interpreter.dtype_of(self._held)

    def reshape(self, shape: int | Sequence[int], *more: int) -> "Tensor":
        """One extent may be -1."""
        extents = [shape, *more] if isinstance(shape, int) else list(shape)
        if extents.count(-1) == 1 and (others := -prod(extents)) > 0:
            extents[extents.index(-1)] = self.size // others
        return self._apply_op(OPS["reshape"], [self], OPS["reshape"].checked({"shape": extents}))

    def new_full(self, shape: Sequence[int], value: float) -> "Tensor":
        return self.new_tensor(value).broadcast_to(shape)

    def new_tensor(self, value: "ArrayLike | Tensor") -> "Tensor":
        """A constant. Its numbers are rounded to float64, and then to the dtype."""
        if isinstance(value, Tensor):
            return value
        if (array := np.asarray(detached(value))).dtype.kind not in "biuf" and not isinstance(value, int):
            raise InvalidArgument(f"expected a tensor, a number or an array, not {type(value).__name__}")
        return Tensor(self._interpreter, self._interpreter.constant(array.astype(np.float64), self._held))

    def _apply_op(self, op: Op, operands: Sequence[Any], fields: Fields) -> "Tensor":
        held = [self.new_tensor(operand)._held for operand in operands]
        return Tensor(self._interpreter, self._interpreter.value(op, held, fields))

    def __getattr__(self, name: str) -> Callable[..., "Tensor"]:
        if found := OPS.get(name) or SHORTHANDS.get(name):
            return partial(found, self)
        raise AttributeError(no_such("op", name, OPS))

    __add__, __radd__ = _operator("add"), _operator("add", is_reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", is_reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", is_reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", is_reflected=True)

    def __neg__(self) -> "Tensor":
        return self.neg()

    def __bool__(self) -> bool:
        raise InvalidArgument("an op cannot branch on a tensor's elements; use ops.where")

    def __eq__(self, other: object) -> bool:
        raise InvalidArgument("compare tensors with ops.equal")
