"""The fast engine: a tape recorded and swept in C++, with kernels for CPUs and for CUDA."""

from tapelaws.engine import composites  # noqa: F401  It gives each op a method.
from tapelaws.engine._native import Parameter, Tensor
from tapelaws.engine.derivatives import hvp, jvp
from tapelaws.engine.tape import Tape

__all__ = ["Parameter", "Tape", "Tensor", "hvp", "jvp"]
