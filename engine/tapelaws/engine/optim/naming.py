"""Reads the ways in which parameters may be listed, and gives each a name."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from tapelaws.engine._native import Parameter, Tensor
from tapelaws.model.refusals import DuplicateParameter, InvalidArgument, NotLeaf, no_such

Parameters: TypeAlias = Mapping[str, Parameter] | Iterable[Parameter]
Named: TypeAlias = dict[str, Parameter]


def named(parameters: Any, first_number: int = 0) -> Named:
    """Parameters in a list are named by their positions."""
    if isinstance(parameters, Parameter | Tensor):
        parameters = [parameters]
    if not isinstance(parameters, Iterable):
        raise InvalidArgument(f"expected a dict or a list of parameters, not {type(parameters).__name__}")
    if not isinstance(parameters, Mapping):
        parameters = {str(number): parameter for number, parameter in enumerate(parameters, first_number)}
    for name, parameter in parameters.items():
        if not isinstance(name, str):
            raise InvalidArgument(f"the name of a parameter must be a string, not {name!r}")
        if not isinstance(parameter, Parameter):
            raise NotLeaf(
                f"parameter {name!r} is a {type(parameter).__name__}; an optimizer takes only a Parameter"
            )
    return united([parameters])


def united(collections: Iterable[Mapping[str, Parameter]], may_overlap: bool = False) -> Named:
    """One name for each parameter, and one parameter for each name."""
    parameters: Named = {}
    names: dict[int, str] = {}
    for name, parameter in (pair for collection in collections for pair in collection.items()):
        if parameters.setdefault(name, parameter) is not parameter:
            raise DuplicateParameter(
                f"two parameters are named {name!r}; give them names of their own, in a dict"
            )
        if id(parameter) in names and not (may_overlap and names[id(parameter)] == name):
            raise DuplicateParameter(
                f"one parameter is listed twice, as {names[id(parameter)]!r} and as {name!r}"
            )
        names[id(parameter)] = name
    return parameters


def newcomers(here: Named, offered: Named) -> Named:
    """Those of `offered` that are not here yet. A name must mean the same parameter in both."""
    new = {name: parameter for name, parameter in offered.items() if here.get(name) is not parameter}
    if new:
        united([here, new])
    return new


def groups_of(params: Any) -> tuple[list[tuple[Named, Any]], bool]:
    """Each group's parameters with its learning rate or None, and whether they were given as groups."""
    if isinstance(params, Iterable) and not isinstance(params, Mapping):
        params = list(params)
    if not (isinstance(params, list) and params and all(isinstance(group, Mapping) for group in params)):
        return [(named(params), None)], False
    groups: list[tuple[Named, Any]] = []
    for group in params:
        for key in group:
            if key not in ("params", "lr"):
                raise InvalidArgument(no_such("key of a group", key, ["params", "lr"]))
        if "params" not in group:
            raise InvalidArgument("a group needs the key 'params'")
        groups.append((named(group["params"], sum(len(earlier) for earlier, _ in groups)), group.get("lr")))
    united(parameters for parameters, _ in groups)
    return groups, True
