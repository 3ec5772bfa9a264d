"""Every op, as `ops.exp` and so on, and the way to add one. docs/extending.md is the guide."""

import importlib
import pkgutil

from tapelaws.ops import library
from tapelaws.ops.kit import Samples, Tensor, elementwise, op, reduction, rows
from tapelaws.ops.record import Op
from tapelaws.ops.registry import OPS, SHORTHANDS

__all__ = ["Op", "Samples", "Tensor", "elementwise", "op", "reduction", "rows"]


def __getattr__(name: str) -> Op:
    if found := OPS.get(name) or SHORTHANDS.get(name):
        return found
    raise AttributeError(f"there is no op {name!r}")


for _file in pkgutil.iter_modules(library.__path__):
    importlib.import_module(f"{library.__name__}.{_file.name}")
