"""Other people's backends, whose word is checked before it is used."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

from tapelaws.backends.results import plain_result
from tapelaws.backends.support import broken_limit, limits_of
from tapelaws.drivers.shards import on_disk
from tapelaws.formats.answer_json import decode_answer, decode_hello
from tapelaws.formats.case_json import encode_case
from tapelaws.formats.declared_limits import Limits
from tapelaws.model.backend import FEATURES, Backend, Case, Hello, Result
from tapelaws.model.optimizers import DIALECTS, OPTIMIZERS, full_options
from tapelaws.model.ranges import learning_rate
from tapelaws.model.refusals import (
    BackendFault,
    InvalidArgument,
    OutOfMemory,
    Refusal,
    Unavailable,
    Unsupported,
    located,
    no_such,
    our_own_code,
    where_raised,
)
from tapelaws.model.shard_cases import LAYOUTS, ShardCase
from tapelaws.model.tensors import ALL_DTYPES
from tapelaws.ops.registry import OPS

HINTS = ("compiles",)
"""Features that add nothing to a case, and only say how to be asked."""
_Listed: TypeAlias = tuple[Iterable[str], Collection[str]]
"""The names in a hello, and those that this release knows."""


class Foreign:
    """Subclasses say how to get the hello and an answer."""

    def greeting(self) -> Hello:
        raise NotImplementedError

    def answer(self, case: Case) -> Result:
        raise NotImplementedError

    def script(self, case: Case) -> str | None:
        """A program that runs the case without tapelaws, if the backend can write one."""
        return None

    def close(self) -> None:
        """Ends whatever it has started."""

    def hello(self) -> Hello:
        return self._hello

    @cached_property
    def _hello(self) -> Hello:
        try:
            return checked_hello(self.greeting())
        except (Unavailable, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise Unavailable(f"the backend did not complete hello: {described(error)}") from None

    @cached_property
    def _limits(self) -> Limits:
        return limits_of(self.hello())

    def run(self, case: Any) -> Any:
        if broken := broken_limit(self._limits, case):
            raise Unsupported(f"the case breaks the backend's limit {broken}")
        if isinstance(case, ShardCase) and "tokens" not in self.hello().features:
            with on_disk(case) as stored:
                # The backend may have changed its folder.
                return self.answer(replace(stored, source=os.path.abspath(str(stored.source))))  # noqa: PTH100
        return self.answer(case)


@contextmanager
def backends_own_code() -> Iterator[None]:
    """What this block raises is the backend's fault, be it an exit or a panic. An error is its answer."""
    try:
        yield
    except (Refusal, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise BackendFault(f"it raised {described(error)}{where_raised(error)}") from error


def run_guarded(backend: Backend, case: Any) -> Any:
    """A foreign backend tells its own faults from ours. In one of our backends, all are the backend's."""
    if isinstance(backend, Foreign):
        with our_own_code():
            return backend.run(case)
    with backends_own_code():
        try:
            return backend.run(case)
        except MemoryError as error:
            raise OutOfMemory(str(error) or "out of memory") from None


class InProcess(Foreign):
    """A Python object. If its hello is a dict, it is given cases as dicts too, like those of the pipe."""

    def __init__(self, backend: Any) -> None:
        self.backend, self._speaks_json = backend, False

    def greeting(self) -> Hello:
        said = self.backend.hello()
        self._speaks_json = not isinstance(said, Hello)
        return decode_hello(_as_json(said if self._speaks_json else vars(said)))

    def answer(self, case: Case) -> Result:
        # A copy either way, since a backend may well write into what it is given.
        given = encode_case(case) if self._speaks_json else deepcopy(case)
        with backends_own_code():
            said = self.backend.run(given)
            if not self._speaks_json:
                return plain_result(said, case)
            document = _as_json(said)
        return decode_answer(document, case)


def described(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # Its own `__str__` may be broken too.
        return type(error).__name__


def _as_json(value: object) -> object:
    return json.loads(json.dumps(value))


def checked_hello(hello: Hello) -> Hello:
    """A misspelt name would silently leave something unchecked."""
    exact = {
        "op": (hello.ops, OPS),
        "dialect": ([hello.dialect], DIALECTS),
        "rule": (hello.rules, OPTIMIZERS),
        "layout": (hello.layouts, LAYOUTS),
    }
    if complaints := _unknown(exact):
        own = "op" if set(hello.ops) - set(OPS) else "optimizer" if set(hello.rules) - set(OPTIMIZERS) else ""
        raise InvalidArgument(complaints[0] + f" (an {own} of your own needs --load)" * bool(own))
    for rule in hello.pinned.keys() - hello.rules.keys():
        raise InvalidArgument(f"it pins options of {rule}, which is not among its rules")
    for rule in hello.rules:
        pins = dict(hello.pinned.get(rule, {}))
        with located(f"pinned.{rule}") if pins else nullcontext():
            learning_rate(pins.pop("lr", 0))
            full_options(OPTIMIZERS[rule], hello.dialect, pins)
    return hello


def unknown_names(hello: Hello) -> list[str]:
    """What it lists that this release does not know, and so does not check. They may be ahead of it."""
    open_ended: dict[str, _Listed] = {
        "dtype": (hello.dtypes, ALL_DTYPES),
        "feature": (hello.features, FEATURES + HINTS),
    }
    for rule, options in hello.rules.items():
        open_ended[f"option of {rule}"] = (options, ["lr", *OPTIMIZERS[rule].defaults])
    return _unknown(open_ended)


def _unknown(lists: Mapping[str, _Listed]) -> list[str]:
    return [
        no_such(what, name, known)
        for what, (names, known) in lists.items()
        for name in names
        if name not in known
    ]
