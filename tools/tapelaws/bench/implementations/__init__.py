"""The implementations of a comparison. A library is imported only in the process that times it."""

import importlib
from contextlib import suppress
from dataclasses import dataclass

from tapelaws.backends.opening import Address
from tapelaws.bench.implementations.base import Implementation
from tapelaws.model.tensors import Profile

PEERS = ("torch", "torch-compile", "jax", "numpy")
COMPILERS = ("torch-compile", "jax", "jax-jit")


@dataclass(frozen=True)
class Entrant:
    """All that a process needs to open an implementation."""

    name: str
    """A device of the engine, `reference`, or one of `PEERS`; with an address, only a label."""
    profile: Profile = "fast"
    on_gpu: bool = False
    address: Address | None = None
    """Of a backend that is to be given whole cases."""

    def import_ahead(self) -> None:
        """Imports what is slow to import and safe to fork with. `open` reports whatever fails."""
        modules = []
        if self.name.partition("-")[0] == "torch":
            # PyTorch's optimizers import Dynamo at first use. CUDA must stay untouched until after the fork.
            modules = ["torch"] + ["torch._dynamo"] * (not self.on_gpu)
            modules += ["torch._inductor.compile_fx"] * (self.name == "torch-compile" and not self.on_gpu)
        if self.name.partition("-")[0] == "jax":
            modules = ["jax", "optax"]
        with suppress(Exception):
            for module in modules:
                importlib.import_module(module)

    def open(self) -> Implementation:
        if self.address:
            from tapelaws.bench.implementations.for_cases import CaseImplementation

            return CaseImplementation(self.address)
        if self.name in ("torch", "torch-compile"):
            from tapelaws.bench.implementations.for_torch import TorchImplementation

            return TorchImplementation(
                "cuda" if self.on_gpu else "cpu", compiles=self.name == "torch-compile"
            )
        if self.name == "jax":
            from tapelaws.bench.implementations.for_jax import JaxImplementation

            return JaxImplementation()
        if self.name == "numpy":
            from tapelaws.bench.implementations.for_numpy import NumpyImplementation

            return NumpyImplementation()
        from tapelaws.bench.implementations.for_engine import EngineImplementation

        return EngineImplementation(self.name, self.profile)
