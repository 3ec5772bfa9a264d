"""Backends by name."""

from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidArgument, no_such

__all__ = ["load"]

BUILT_IN = ("cpu", "cuda", "cuda-emulated", "reference")


def load(name: str) -> Backend:
    """One of our backends, or `mutant:NAME` for the reference with a fault. It never falls back."""
    if name.startswith("mutant:"):
        from tapelaws.mutants import mutant_named

        return mutant_named(name.removeprefix("mutant:")).backend
    if name not in BUILT_IN:
        raise InvalidArgument(no_such("backend", name, BUILT_IN))
    if name == "reference":
        from tapelaws.reference.backend import ReferenceBackend

        return ReferenceBackend()
    from tapelaws.engine.backend import EngineBackend
    from tapelaws.engine.devices import device_named

    return EngineBackend(device_named(name))
