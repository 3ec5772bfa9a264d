"""The fast engine: a tape recorded and swept in C++, with kernels for CPUs and for CUDA."""

from importlib.util import find_spec

from tapelaws.model.refusals import EngineMissing

if not find_spec("tapelaws.engine._native"):
    raise EngineMissing(
        "this needs the engine, and tapelaws was installed without it: install it again on Linux or macOS "
        "with GCC or Clang on the PATH, or use --backend reference"
    )

from tapelaws.engine import composites  # noqa: F401  It gives each op a method.
from tapelaws.engine._native import Parameter, Tensor
from tapelaws.engine.derivatives import hvp, jvp
from tapelaws.engine.tape import Tape

__all__ = ["Parameter", "Tape", "Tensor", "hvp", "jvp"]
