"""How a library names an optimizer's options."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from tapelaws.model.tensors import finfo

Spelling: TypeAlias = Mapping[str, str | tuple[str, ...]]
"""The options that it takes, each with its keyword. Several keywords take a tuple apart, and a minus before a
keyword negates the value."""


def spelling(*same: str, **others: str | tuple[str, ...]) -> Spelling:
    return {"lr": "lr", **{name: name for name in same}, **others}


def listed(spellings: Mapping[str, Spelling]) -> dict[str, tuple[str, ...]]:
    """The `rules` of a hello."""
    return {rule: tuple(own) for rule, own in spellings.items()}


def spelled(options: Mapping[str, Any], own: Spelling) -> dict[str, Any]:
    theirs: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(keyword := own[name], tuple):
            theirs |= zip(keyword, value, strict=True)
        else:
            theirs[keyword.lstrip("-")] = -value if keyword.startswith("-") else value
    return theirs


def with_eps_written_out(options: Mapping[str, Any], dtype: str) -> dict[str, Any]:
    """Only PyTorch reads a first eps of None as the dtype's own."""
    match options.get("eps"):
        case (None, second):
            return {**options, "eps": (float(finfo(dtype).eps), second)}
    return dict(options)


def keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())
