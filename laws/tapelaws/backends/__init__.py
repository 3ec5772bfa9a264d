"""Backends by name, and ways to make one."""

import importlib
import pkgutil
import sys
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path
from typing import Any

from tapelaws.backends.foreign import InProcess, described
from tapelaws.backends.tables import from_ops
from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidArgument, Unavailable, nearest, no_such

__all__ = ["from_ops", "load"]

BUILT_IN = ("cpu", "cuda", "cuda-emulated", "reference")
FRAMEWORKS = ("torch", "torch-foreach", "torch-fused", "jax", "jax-jit", "mlx", "autograd", "tinygrad")
ENTRY_POINTS = "tapelaws.backends"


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
        from tapelaws.backends.frameworks import adapter

        return adapter(framework, device or None)
    return InProcess(_users_own(name))


def _users_own(name: str) -> Any:
    """What the name leads to may be a backend, or a class or function that makes one."""
    plugged = entry_points(group=ENTRY_POINTS)
    module, _, attribute = name.rpartition(":")
    if not (module and attribute) and name not in plugged.names:
        raise InvalidArgument(
            no_such("backend", name.partition("@")[0], [*BUILT_IN, *FRAMEWORKS, *plugged.names])
        )
    try:
        found = plugged[name].load() if name in plugged.names else attrgetter(attribute)(_imported(module))
        if isinstance(found, type) or (callable(found) and not hasattr(found, "hello")):
            found = found()
    except (Exception, SystemExit) as error:
        meant = _meant(error, module, attribute)
        guess = f"; did you mean {meant!r}?" if meant else ""
        raise Unavailable(f"cannot load the backend {name}: {described(error)}{guess}") from None
    if not (hasattr(found, "hello") and hasattr(found, "run")):
        raise InvalidArgument(f"{name} is no backend: it needs the methods hello() and run(case)")
    return found


def _meant(error: BaseException, module: str, attribute: str) -> str | None:
    """The name with its misspelt half mended, if the error is about either half."""
    if isinstance(error, ModuleNotFoundError) and error.name == module:
        meant = nearest(module, ["mutant", *(found.name for found in pkgutil.iter_modules(["."]))])
        return meant and f"{meant}:{attribute}"
    if isinstance(error, AttributeError) and error.name == attribute:
        meant = nearest(attribute, dir(error.obj))
        return meant and f"{module}:{meant}"
    return None


def _imported(module: str) -> Any:
    """From the current folder too, as `python -m` would; or by the path of its file."""
    folder, name = (
        (Path(module).absolute().parent, Path(module).stem)
        if module.endswith(".py")
        else (Path.cwd(), module)
    )
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    return importlib.import_module(name)
