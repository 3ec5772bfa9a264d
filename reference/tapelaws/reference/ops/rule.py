"""What a rule is.

It returns the value, and a function from the node's gradient to what the node sends: pairs of an operand's
position and a contribution, in the order of delivery. Every NumPy operator in it is one rounding a cell.
"""

from collections.abc import Callable
from typing import TypeAlias

from tapelaws.model.tensors import Array

Sent: TypeAlias = list[tuple[int, Array]]
Vjp: TypeAlias = Callable[[Array], Sent]
Recorded: TypeAlias = tuple[Array, Vjp]
Rule: TypeAlias = Callable[..., Recorded]
