"""What the settings of a schedule, a plateau and a scaler may be."""

import math
from collections.abc import Iterable
from typing import Any

from tapelaws.model.refusals import InvalidArgument
from tapelaws.model.rules import count, number


def checked(**settings: Any) -> list[Any]:
    """The settings in their order, as plain numbers and tuples. A setting's name says what it may be."""
    result = {name: _checked(name, value) for name, value in settings.items()}
    if "boundaries" in result and len(result["schedules"]) != len(result["boundaries"]) + 1:
        raise InvalidArgument("there must be one schedule more than there are boundaries")
    return list(result.values())


def _checked(name: str, value: Any) -> Any:
    match name:
        case "period" | "steps" | "up" | "down" | "patience":
            return count(name, value)
        case "interval":
            return count(name, value, least=1)
        case "milestones" | "boundaries" | "schedules":
            if not isinstance(value, Iterable):
                raise InvalidArgument(f"{name} must be a list, not {value!r}")
            return tuple(
                _checked("then", one) if name == "schedules" else count(f"each of {name}", one)
                for one in value
            )
        case "then":
            if not callable(value):
                raise InvalidArgument(f"a schedule must be a function of the step, not {value!r}")
            return value
        case "rising":
            return number(name, value, least=-math.inf)
        case "scale" | "growth" | "backoff":
            if number(name, value) == 0:
                raise InvalidArgument(f"{name} must be above 0")
    return number(name, value)
