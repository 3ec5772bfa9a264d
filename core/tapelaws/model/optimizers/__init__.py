"""The optimizers. Every file here is imported, and registers its own."""

import importlib
import pkgutil

from tapelaws.model.optimizers.record import DIALECTS, OPTIMIZERS, OptimizerRecord, full_options

__all__ = ["DIALECTS", "OPTIMIZERS", "OptimizerRecord", "full_options"]

# A stored `tune` knows the first ones by their places.
_FIRST = ("sgd", "adam", "rmsprop", "adagrad", "radam", "nadam")
for _name in (*_FIRST, *(file.name for file in pkgutil.iter_modules(__path__))):
    importlib.import_module(f"{__name__}.{_name}")
