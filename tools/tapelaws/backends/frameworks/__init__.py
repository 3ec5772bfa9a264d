"""Adapters for real frameworks. Each writes a case as a script in the framework's own API, and runs that."""

import importlib

from tapelaws.backends.frameworks.scripts import Scripted
from tapelaws.model.refusals import InvalidArgument


def framework_backend(name: str, device: str | None) -> Scripted:
    library, _, variant = name.partition("-")
    if device and library != "torch":
        raise InvalidArgument(f"only the torch backends take a device, and {name} does not")
    module = importlib.import_module(f"{__name__}.for_{library}")
    return Scripted(module.adapter(f"{name}@{device}" if device else name, variant, device or "cpu"))
