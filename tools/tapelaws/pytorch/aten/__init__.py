"""ATen's ops, written in ours. Importing this fills `RULES`."""

from tapelaws.pytorch.aten import elementwise, layers, movement, reductions  # noqa: F401
from tapelaws.pytorch.aten.rules import RULES

__all__ = ["RULES"]
