"""What the settings of a schedule, a plateau and a scaler may be."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from tapelaws.model.ranges import count, number
from tapelaws.model.refusals import InvalidArgument


def checked(**settings: Any) -> list[Any]:
    """The checked settings, in their order."""
    return list(checked_by_name(settings).values())


def checked_by_name(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as plain numbers and tuples. A setting's name says what it may be."""
    result = {name: _checked(name, value) for name, value in settings.items()}
    if "boundaries" in result and len(result["schedules"]) != len(result["boundaries"]) + 1:
        raise InvalidArgument("there must be one schedule more than there are boundaries")
    return result


def _checked(name: str, value: Any) -> Any:
    match name:
        case "period" | "steps" | "up" | "down" | "patience":
            return count(name, value)
        case "interval":
            return count(name, value, least=1)
        case "milestones" | "boundaries":
            return tuple(count(f"each of {name}", one) for one in _list(name, value))
        case "schedules":
            return tuple(map(_schedule, _list(name, value)))
        case "then":
            return _schedule(value)
        case "rising":
            return number(name, value, least=-math.inf)
        case "scale" | "growth" | "backoff":
            if number(name, value) == 0:
                raise InvalidArgument(f"{name} must be above 0")
    return number(name, value)


def _list(name: str, value: Any) -> Iterable[Any]:
    if not isinstance(value, Iterable):
        raise InvalidArgument(f"{name} must be a list, not {value!r}")
    return value


def _schedule(value: Any) -> Any:
    if not callable(value):
        raise InvalidArgument(f"a schedule must be a function of the step, not {value!r}")
    return value
