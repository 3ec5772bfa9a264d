"""The reference with one fault each. They show that every law can fail. Every file here registers its own."""

import importlib
import pkgutil

from tapelaws.model.backend import Backend
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.mutants.known import PLANTED
from tapelaws.mutants.registry import MUTANTS

for _file in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_file.name}")


def mutant_backend(name: str) -> Backend:
    if name not in MUTANTS and name not in PLANTED:
        raise InvalidArgument(no_such("mutant", name, [*MUTANTS, *PLANTED]))
    return (MUTANTS.get(name) or PLANTED[name]).backend
