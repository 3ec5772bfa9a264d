"""The optimizers. Every file here is imported, and registers its own."""

import importlib
import pkgutil

from tapelaws.model.optimizers.options import DIALECTS, default_lr, full_options
from tapelaws.model.optimizers.record import OPTIMIZERS, OptimizerRecord

__all__ = ["BUILT_IN", "DIALECTS", "OPTIMIZERS", "OptimizerRecord", "default_lr", "full_options"]

_IN_ORDER = ("sgd", "adam", "rmsprop", "adagrad", "radam", "nadam", "adadelta", "adamax", "lion", "adafactor")
for _name in (*_IN_ORDER, *(file.name for file in pkgutil.iter_modules(__path__))):
    importlib.import_module(f"{__name__}.{_name}")

BUILT_IN = tuple(OPTIMIZERS)
"""Those that the engine has. A user's file may add to `OPTIMIZERS`."""
