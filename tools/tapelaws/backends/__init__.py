"""Backends by name, and ways to make one."""

from tapelaws.backends.foreign import Foreign, InProcess
from tapelaws.backends.importing import users_own
from tapelaws.backends.optimizer_tables import from_optimizers
from tapelaws.backends.tables import from_ops
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import EngineMissing

__all__ = ["from_ops", "from_optimizers", "load"]

BUILT_IN = ("cpu", "cuda", "cuda-emulated", "reference")
FRAMEWORKS = (
    "torch",
    "torch-foreach",
    "torch-fused",
    "jax",
    "jax-jit",
    "mlx",
    "autograd",
    "tinygrad",
    "keras",
)


def is_ours(name: str) -> bool:
    """Our own backends support every case, and obey the laws of `check`."""
    return name in BUILT_IN or name.startswith("mutant:")


def has_engine() -> bool:
    try:
        import tapelaws.engine.backend  # noqa: F401
    except EngineMissing:
        return False
    return True


def load(name: str) -> Backend:
    """One of ours, `mutant:NAME`, a framework (`torch@cuda` names a device), `module:attr`, or the name of an
    entry point. It never falls back."""
    if name.startswith("mutant:"):
        from tapelaws.mutants import mutant_backend

        return mutant_backend(name.removeprefix("mutant:"))
    if name == "reference":
        from tapelaws.reference.backend import ReferenceBackend

        return ReferenceBackend()
    if name in BUILT_IN:
        from tapelaws.engine.backend import EngineBackend
        from tapelaws.engine.devices import device_named

        return EngineBackend(device_named(name))
    framework, _, device = name.partition("@")
    if framework in FRAMEWORKS:
        from tapelaws.backends.frameworks import framework_backend

        return framework_backend(framework, device or None)
    own = users_own(name, [*BUILT_IN, *FRAMEWORKS])
    return own if isinstance(own, Foreign) else InProcess(own)
