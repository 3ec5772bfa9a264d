"""Gives each 16-bit dtype families of its own, so that the wider dtypes have the same cases either way."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps
from typing import Any

from tapelaws.checking.graded import Family
from tapelaws.checking.subject import Subject
from tapelaws.model.tensors import ALL_DTYPES, DTYPES, HALF_DTYPES
from tapelaws.strategies.covering import LONG_SUMS
from tapelaws.strategies.scope import Scope

SAMPLE = 1 / 10
"""The share of its small cases that a 16-bit dtype gets beside a wider one, unless it is asked for."""


def scopes_of(subject: Subject) -> list[Scope]:
    """One for float32 and float64 together, and then one for each dtype of 16 bits."""
    scope, listed = subject.scope, [dtype for dtype in ALL_DTYPES if dtype in subject.hello().dtypes]
    scopes = [
        replace(scope, dtypes=(one,), casts=tuple(listed)) for one in scope.dtypes if one in HALF_DTYPES
    ]
    if wide := tuple(dtype for dtype in scope.dtypes if dtype in DTYPES):
        casts = tuple(dtype for dtype in listed if dtype in DTYPES)
        scopes.insert(0, replace(scope, dtypes=wide, casts=() if casts == wide else casts))
    return scopes


def in_each_precision(families: Callable[..., Iterable[Family]]) -> Callable[..., Iterator[Family]]:
    """Decorates a function whose last arguments are the subject and a scope. It is then given no scope."""

    @wraps(families)
    def of_subject(*arguments: Any) -> Iterator[Family]:
        subject: Subject = arguments[-1]
        for scope in scopes_of(subject):
            for family in families(*arguments, scope):
                if not scope.is_half:
                    yield family
                    continue
                [dtype] = scope.dtypes
                is_sampled = dtype in subject.sampled_dtypes and family.topic != LONG_SUMS
                if is_sampled and family.size != "small":
                    continue
                yield family._replace(
                    name=f"{family.name}, {dtype}", half=dtype, share=SAMPLE if is_sampled else 1
                )

    return of_subject
