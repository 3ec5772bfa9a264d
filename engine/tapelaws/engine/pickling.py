"""The version of the engine's pickles, and how a parameter goes into one. `copy` takes the same way.

A pickle names classes and functions by their module, so those that tests/stored/pickle-1 names must stay.
"""

import warnings
from typing import Any

from tapelaws.engine._native import Parameter
from tapelaws.engine.tape import Tape
from tapelaws.model.refusals import InvalidState, Unavailable, located, require_format

FORMAT = 1


def require_readable(found: int) -> None:
    with located("the pickle"):
        require_format(found, FORMAT, InvalidState)


def rebuilt_parameter(kind: type[Parameter], packed: dict[str, Any]) -> Parameter:
    require_readable(packed["format"])
    parameter = kind.__new__(kind)
    Parameter.__init__(parameter, packed["value"])
    parameter.grad = packed["grad"]
    try:
        Tape(device=packed["device"]).leaf(parameter)  # This moves it to the device.
    except Unavailable as error:
        # The next tape would move it anyway, and a checkpoint from a GPU should open on any machine.
        warnings.warn(f"a parameter from {packed['device']} is loaded on the cpu: {error}", stacklevel=2)
    return parameter


def _reduced(self: Parameter) -> tuple[Any, ...]:
    packed = {"format": FORMAT, "value": self.value, "grad": self.grad, "device": self.device}
    return rebuilt_parameter, (type(self), packed), getattr(self, "__dict__", None)


PARAMETER_METHODS: dict[str, object] = {"__reduce__": _reduced}
